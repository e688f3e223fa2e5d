"""The parameters that the four autoencoders share, and the text on them."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from dunsup.estimator.parameters import Count, CountOrZero, NonNegative, Positive, Seed, Share

USUAL_BATCH = 128

_TRAINING = """activation : str
        Of the hidden layers: "relu", "silu", "tanh" or "identity".
    tied_weights : bool
        Whether the decoder uses the encoder's matrices, transposed.
    weight_decay : float
        What the sum of the squared weights costs, beside the squared error of a scaled row.
    learning_rate : float or "auto"
        Adam's rate, before it falls to zero at the end. "auto" is lower for wider layers.
    batch_size : int
        The rows of a step.
    max_iter : int
        The most epochs.
    early_stopping : bool
        Whether to hold rows out, end when their loss levels off, and keep the best weights.
    validation_fraction : float
        The share of the rows that is held out, up to 2,048 rows.
    n_iter_no_change : int
        The loss is level when this many checks in a row gain less than tol together.
    tol : float
        That gain, as a share of the loss.
    n_shards : int, optional
        The copies that train at the same time and are averaged. By default it follows the threads.
    random_state : int, optional
        The seed."""
_FITTED = """n_components_, hidden_layer_sizes_, n_shards_
        What the parameters came to.
    weights_ : dict of arrays
        Each layer's matrix and bias, for rows less `mean_` and divided by `scale_`.
    components_ : array of shape (n_components, n_features)
        How a decoded row changes with each component, about the mean code.
    component_shares_ : array of shape (n_components,)
        Each one's share of the variance that such changes make.
    unexplained_variance_ : float
        The squared error as a share of the variance, on the watched rows: those that were held
        out or, if none were, a sample.
    history_ : array
        The loss on those rows at each check.
    n_iter_, n_steps_ : int
        The epochs, rounded up, and the steps of each shard."""


@dataclass(repr=False, eq=False)
class Parameters:
    """A subclass adds its own as fields. The shared text is filled into its docstring."""

    n_components: Count | None = None
    _: KW_ONLY
    hidden_layer_sizes: CountOrZero | tuple[int, ...] | list[int] | Literal["auto"] = "auto"
    activation: Literal["relu", "silu", "tanh", "identity"] = "relu"
    tied_weights: bool = False
    weight_decay: NonNegative = 0.0
    learning_rate: Positive | Literal["auto"] = "auto"
    batch_size: Count = USUAL_BATCH
    max_iter: Count = 1000
    early_stopping: bool = True
    validation_fraction: Share = 0.1
    n_iter_no_change: Count = 5
    tol: NonNegative = 0.01
    n_shards: Count | None = None
    random_state: Seed = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        text = cls.__doc__ or ""
        indent = "" if "\n{training}" in text else "    "  # Python 3.13 strips a docstring's.
        for name, shared in ("{training}", _TRAINING), ("{fitted}", _FITTED):
            text = text.replace(name, shared.replace("\n    ", f"\n{indent}"))
        cls.__doc__ = text
