"""PCA of single-cell counts, from the file to the model."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import anndata
import numpy as np
import scipy.sparse
import sklearn.decomposition

import dunsup as du
from benchmarks.cases.decomposition import variance_left
from benchmarks.harness import Contest, case

_N_CELLS, _N_GENES, _N_TYPES, _N_PROGRAMMES = 200_000, 20_000, 30, 40
_CELLS_ALIKE = 100


def counts(n_cells: int = _N_CELLS) -> scipy.sparse.csr_matrix:
    """Counts as a droplet assay gives them: about 2,500 molecules of 1,250 genes a cell, or 6%.

    Genes' rates are log-normal. Each of 30 cell types of very different sizes has 5% of the genes
    changed, and 40 programmes of 2% of the genes each vary continuously. Depth is log-normal.
    """
    random = np.random.default_rng(0)

    def effects(count: int, share: float) -> np.ndarray:
        return random.normal(size=(count, _N_GENES)) * (random.random((count, _N_GENES)) < share)

    base = random.normal(0, 2.2, _N_GENES)
    types, programmes = 1.2 * effects(_N_TYPES, 0.05), 0.4 * effects(_N_PROGRAMMES, 0.02)
    shares, groups = random.dirichlet(np.ones(_N_TYPES)), []
    for kind in random.choice(_N_TYPES, n_cells // _CELLS_ALIKE, p=shares):
        rates = np.exp(base + types[kind] + random.normal(size=_N_PROGRAMMES) @ programmes)
        depths = random.lognormal(7.75, 0.4, _CELLS_ALIKE).astype(int)
        cells = random.permutation(np.repeat(np.arange(_CELLS_ALIKE, dtype=np.int32), depths))
        of_genes = random.multinomial(len(cells), rates / rates.sum())
        genes = np.repeat(np.arange(_N_GENES, dtype=np.int32), of_genes)
        entries = np.ones(len(cells), np.float32), (cells, genes)
        groups.append(scipy.sparse.csr_matrix(entries, (_CELLS_ALIKE, _N_GENES)))
    return scipy.sparse.vstack(groups, format="csr")[random.permutation(n_cells)]


def pca_anndata(compression: str | None) -> Contest:
    X, folder = counts(), tempfile.TemporaryDirectory()
    anndata.AnnData(X).write_h5ad(Path(folder.name, "cells.h5ad"), compression=compression)

    def ours() -> Any:
        return du.PCA(50, random_state=0).fit(du.read(Path(folder.name, "cells.h5ad")))

    def theirs() -> Any:
        cells = anndata.read_h5ad(Path(folder.name, "cells.h5ad"))
        return sklearn.decomposition.PCA(50, random_state=0).fit(cells.X)

    contenders = {"dunsup": ours, "anndata and scikit-learn": theirs}
    return Contest(contenders, variance_left(scipy.sparse.csr_array(X)), tolerance=1e-4)


case("pca-anndata", partial(pca_anndata, None))
