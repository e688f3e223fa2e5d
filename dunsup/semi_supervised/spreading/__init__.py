"""Label spreading: labels flow along the links of the neighbour graph."""
