import dunsup as du
from tests.cases import Case, few_labels, k_means, same_partition_as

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
}
