import dunsup as du
from tests.cases import Case, k_means, same_partition_as

CASES = {
    "gmm": Case(du.GaussianMixture(3, random_state=0), same_partition_as(k_means), draws_rows=True),
    "gmm-restarts": Case(
        du.GaussianMixture(3, covariance_type="diag", n_init=2, random_state=0),
        same_partition_as(k_means),
        iterates=True,
        draws_rows=True,
    ),
    "minibatch-gmm": Case(
        du.MiniBatchGaussianMixture(3, batch_size=200, random_state=0),
        same_partition_as(k_means),
        iterates=True,
        draws_rows=True,
    ),
    "bayesian-gmm": Case(
        du.BayesianGaussianMixture(5, covariance_type="tied", random_state=0),
        same_partition_as(k_means),
        iterates=True,
        draws_rows=True,
    ),
}
