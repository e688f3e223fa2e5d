"""The transductive SVM and label spreading."""

import dunsup as du
from tests.cases import Case, few_labels, k_means, same_partition_as

_BLOBS = {"oracle": same_partition_as(k_means), "iterates": True, "guidance": few_labels}

CASES = {
    "tsvm": Case(du.TransductiveSVM(tol=1e-9, random_state=0), memory_limit="3MB", **_BLOBS),
    "label-spreading": Case(du.LabelSpreading(random_state=0), memory_limit="20MB", **_BLOBS),
    "label-spreading-landmarks": Case(
        du.LabelSpreading(exact=False, n_landmarks=100, random_state=0),
        memory_limit="4MB",
        **_BLOBS,
    ),
}
