"""Sparse matrices, such as counts of words.

`coordinates` reads UCI bags of words and Matrix Market, `ldac` and `npz` their formats, `rows`
makes pieces of what those decode, `labelled` gives them ids, and `words` names the columns.
"""
