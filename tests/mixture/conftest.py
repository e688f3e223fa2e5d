import pytest

from dunsup.engine.blas import one_blas_thread


@pytest.fixture(params=["full", "tied", "diag", "spherical"])
def covariance_type(request):
    return request.param


@pytest.fixture(autouse=True)
def _one_blas_thread():
    """On a busy machine scikit-learn's many small products wait long for a second thread."""
    with one_blas_thread():
        yield
