"""The plain autoencoder."""

from dunsup.neural.base import NeuralModel


class Autoencoder(NeuralModel):
    """Learn a short code from which a neural network can rebuild each row.

    It minimises the squared error, as PCA does, but can follow curved structure. Approximate, by
    Adam on batches that mix rows of all blocks. The input is decoded once, an epoch is one pass,
    and memory grows with the network. Training needs the extra `neural`.

    Parameters
    ----------
    n_components : int, optional
        The length of a code. By default a quarter of the columns, from 2 to 32.
    hidden_layer_sizes : int, tuple of int or "auto"
        The widths of the encoder's layers, or 0 for none. The decoder mirrors them. "auto" is one.
    {training}

    Attributes
    ----------
    {fitted}

    Examples
    --------
    >>> import dunsup as du
    >>> import numpy as np
    >>> angles = np.linspace(0, 3, 1000)
    >>> arc = np.c_[np.cos(angles), np.sin(angles)]
    >>> model = du.Autoencoder(1, random_state=0).fit(arc)
    >>> model.unexplained_variance_ < 0.01
    True
    """

    method = "autoencoder"
