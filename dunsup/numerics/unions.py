"""Union-find, inside kernels. `parents` starts as `arange(n)`, and a root is its own parent."""

from dunsup.numerics.arrays import Vector
from dunsup.numerics.compiling import inlined, kernel


@inlined
def find(parents: Vector, element: int) -> int:
    """The root of the element's set. The path to it is halved on the way."""
    while parents[element] != element:
        parents[element] = parents[parents[element]]
        element = parents[element]
    return element


@inlined
def unite(parents: Vector, a: int, b: int) -> None:
    """Make one set of two. Its root is its least element."""
    a, b = find(parents, a), find(parents, b)
    parents[max(a, b)] = min(a, b)


@kernel
def flatten(parents: Vector) -> None:
    """Make each element's root its parent."""
    for element in range(len(parents)):
        parents[element] = parents[parents[element]]
