import numpy as np
import sklearn.decomposition

import dunsup as du
from tests.cases import Case, X

# Steps are cheap and compiling is not, so the checks take few epochs of the cases' own networks.
SHAPE = {"hidden_layer_sizes": (16,), "random_state": 0}


def tells_at_least(share):
    """A check that the codes tell this share of what two principal components do of the rows."""

    def check(codes):
        design = np.c_[codes, np.ones(len(codes))]
        explained = (design @ np.linalg.lstsq(design, X)[0]).var(axis=0, ddof=1).sum()
        assert explained > share * sklearn.decomposition.PCA(2).fit(X).explained_variance_.sum()

    return check


def case(kind, n_components, **parameters):
    return Case(
        kind(
            n_components,
            max_iter=21 * parameters.get("n_shards", 1),
            early_stopping=False,
            **SHAPE | parameters,
        ),
        tells_at_least(0.9),
        iterates=True,
        draws_rows=True,
        memory_limit="4MB",
        parameters_to_check=SHAPE | parameters | {"max_iter": 2},
    )


CASES = {
    "autoencoder": case(du.Autoencoder, 2, n_shards=2),
    "sparse-autoencoder": case(du.SparseAutoencoder, 8, hidden_layer_sizes=()),
    "stacked-autoencoder": case(du.StackedAutoencoder, 2),
    "vae": case(du.VariationalAutoencoder, 2),
}
