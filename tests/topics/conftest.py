import pytest

import dunsup as du


@pytest.fixture(scope="session")
def planted():
    """Counts of 1,000 documents, their mixes, and the 5 topics that they were drawn from."""
    X, mixes, topics = du.make_corpus(1000, 300, n_topics=5, random_state=0, return_topics=True)
    return X.compute(), mixes.compute(), topics
