import numpy as np
import sklearn.decomposition

import dunsup as du
from tests.cases import Case, X

ATOMS = np.random.default_rng(0).standard_normal((8, 5))
ATOMS /= np.linalg.norm(ATOMS, axis=1, keepdims=True)


def learning(**parameters):
    return du.DictionaryLearning(3, max_iter=3, random_state=0, **parameters)


def has_scikit_learns_codes(model, **rule):
    """A dictionary is not unique, but the codes in it are."""

    def check(codes):
        expected = sklearn.decomposition.sparse_encode(X, model.fit(X).components_, **rule)
        np.testing.assert_allclose(codes, expected, atol=1e-8)

    return check


in_batches = {"penalty": "l0", "n_nonzero_coefs": 2, "batch_size": 200}
of_other_widths = """
    estimators_overwrite_params estimators_fit_returns_self readonly_memmap_input
    n_features_in_after_fitting positive_only_tag_during_fit estimators_dtypes
    sample_weights_pandas_series sample_weights_not_an_array all_zero_sample_weights_error
    sample_weights_shape sample_weights_not_overwritten sample_weight_equivalence_on_dense_data
    sample_weight_equivalence_on_sparse_data dtype_object transformers_unfitted_stateless
    fit2d_1sample fit2d_1feature fit_idempotent fit_check_is_fitted n_features_in
"""
elsewhere = "Its rows do not have 3 columns. test_sparse_coding.py runs it with atoms that suit."
CASES = {
    "sparse-coder": Case(
        du.SparseCoder(ATOMS, transform_n_nonzero_coefs=3),
        sklearn.decomposition.SparseCoder(ATOMS, transform_n_nonzero_coefs=3),
        parameters_to_check={"dictionary": ATOMS[:, :3]},
        expected_failures={f"check_{name}": elsewhere for name in of_other_widths.split()},
    ),
    "dictionary": Case(
        learning(),
        has_scikit_learns_codes(learning(), alpha=1),
        iterates=True,
        draws_rows=True,
        memory_limit="2MB",
        parameters_to_check={"max_iter": 2, "batch_size": 64},
    ),
    "dictionary-batches": Case(
        learning(**in_batches),
        has_scikit_learns_codes(learning(**in_batches), algorithm="omp", n_nonzero_coefs=2),
        iterates=True,
        draws_rows=True,
        memory_limit="2MB",
    ),
}
