import pytest


@pytest.fixture(params=["full", "tied", "diag", "spherical"])
def covariance_type(request):
    return request.param
