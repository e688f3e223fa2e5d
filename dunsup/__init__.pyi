from .engine import Dataset as Dataset
from .estimator.saving import load as load
from .estimator.saving import save as save

__version__: str
__all__: list[str]
