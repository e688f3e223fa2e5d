from sklearn.metrics import adjusted_rand_score

import dunsup as du
from tests.cases import Case, X, few_labels, k_means, same_partition_as


def has_nearly_the_clusters_of_k_means(labels):
    assert adjusted_rand_score(labels, k_means.fit_predict(X)) > 0.98  # The blobs touch in a view.


CASES = {
    "active": Case(
        du.ActiveLearner(random_state=0),
        same_partition_as(k_means),
        sparse_as={"standardize": False},
        guidance=few_labels,
        expected_failures={
            "check_classifiers_one_label": "One class is enough to query, and not to predict.",
            "check_supervised_y_no_nan": "A column of gaps is no labels yet.",
        },
    ),
    "co-training": Case(
        du.CoTraining(n_rounds=3, pool_size=400, random_state=0),
        has_nearly_the_clusters_of_k_means,
        iterates=True,
        draws_rows=True,
        parameters_to_check={"n_rounds": 1},
        sparse_as={"standardize": False},
        guidance=few_labels,
    ),
    "semi-gmm": Case(
        du.SemiSupervisedGaussianMixture(tol=1e-9, random_state=0),
        same_partition_as(k_means),
        iterates=True,
        guidance=few_labels,
    ),
}
