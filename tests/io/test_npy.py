from pathlib import Path

import numpy as np
import pytest

import dunsup as du


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">f8", ">i2", "u1", "f2", "?"])
@pytest.mark.parametrize("shape", [(3001, 5), (9000,), (0, 3), (301, 2, 3, 4)])
def test_every_layout_equals_numpy(shape, dtype, order, small_blocks):
    values = np.random.default_rng(0).integers(0, 99, shape).astype(dtype, order=order)
    np.save("a.npy", values)
    data = du.read("a.npy")
    assert data.dtype == values.dtype.newbyteorder("=")
    np.testing.assert_array_equal(data, values.reshape(301, 24) if len(shape) > 2 else values)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.array([{"a": 1}]), "not values of type object"),
        (np.zeros((2, 2), complex), "real numbers"),
        (np.zeros(()), r"shape \(\)"),
    ],
)
def test_what_is_no_table_is_refused_and_never_unpickled(values, message):
    np.save("a.npy", values)
    with pytest.raises(ValueError, match=f"a.npy: .*{message}"):
        du.read("a.npy")


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-1], lambda b: b[:20], lambda b: b"", lambda b: b + b, lambda b: b[1:]]
)
def test_damage_is_named(damage):
    np.save("a.npy", np.eye(9))
    Path("a.npy").write_bytes(damage(Path("a.npy").read_bytes()))
    with pytest.raises(ValueError, match=r"a\.npy is damaged"):
        du.read("a.npy")
