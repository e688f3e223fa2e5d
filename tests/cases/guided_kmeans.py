import numpy as np

import dunsup as du
from tests.cases import Case, few_labels, k_means, same_partition_as


def few_pairs(rows):
    """Each labelled row with the next: linked if their blob is the same, and apart if not."""
    blobs = few_labels(rows)["y"]
    labelled = np.flatnonzero(blobs >= 0)
    pairs = np.c_[labelled[:-1], labelled[1:]]
    are_alike = blobs[pairs[:, 0]] == blobs[pairs[:, 1]]
    return {"must_link": pairs[are_alike], "cannot_link": pairs[~are_alike]}


WITH_FEW_CLUSTERS = [
    "check_dont_overwrite_parameters",
    "check_fit2d_1feature",
    "check_fit2d_predict1d",
    "check_methods_sample_order_invariance",
    "check_methods_subset_invariance",
]
CASES = {
    "seeded-kmeans": Case(
        du.SeededKMeans(),
        same_partition_as(k_means),
        guidance=few_labels,
        expected_failures={
            "check_clustering": "It gives no labels.",
            **dict.fromkeys(
                WITH_FEW_CLUSTERS, "It asks for fewer clusters than there are classes."
            ),
        },
    ),
    "constrained-kmeans": Case(
        du.ConstrainedKMeans(3, init="random", n_init=4, random_state=0),
        same_partition_as(k_means),
        iterates=True,
        draws_rows=True,
        guidance=few_pairs,
    ),
}
