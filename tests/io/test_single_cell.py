import gzip
import io
import logging
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse

import dunsup as du
from dunsup.engine import settings
from dunsup.numerics.arrays import dense

anndata, h5py = pytest.importorskip("anndata"), pytest.importorskip("h5py")
pytestmark = pytest.mark.filterwarnings("ignore:::anndata", "ignore:.*(unique|[Zz]arr|Moving)")

COUNTS = np.random.default_rng(0).poisson(0.4, (300, 40)).astype(np.float32)
CELLS = [f"{number:04}-é" for number in range(300)]
GENES = ["NA", "twin", "twin", "twin-1", *(f"gene{number}" for number in range(36))]
DISTINCT = ["NA", "twin", "twin-2", "twin-1", *GENES[4:]]
LAYOUTS = {"dense": np.asarray, "csr": scipy.sparse.csr_matrix, "csc": scipy.sparse.csc_matrix}


def save(path, layout="csr", **options):
    store = LAYOUTS[layout]
    obs = {
        "kind": pd.Categorical(["T", "B", None] * 100),
        "depth": pd.array([1, None, 3] * 100, "Int64"),
        "weight": np.arange(300.0),
    }
    cells = anndata.AnnData(store(COUNTS), pd.DataFrame(obs, CELLS), pd.DataFrame(index=GENES))
    cells.raw = cells
    cells = cells[:, :30].copy()
    cells.layers["log"], cells.obsm["X_pca"] = store(np.log1p(COUNTS[:, :30])), COUNTS[:, :3] - 1
    (cells.write_zarr if path.endswith(".zarr") else cells.write_h5ad)(path, **options)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("path", ["a.h5ad", "a.zarr"])
def test_each_matrix_of_anndata_has_its_names(path, layout, small_blocks, ids_of):
    save(path, layout)
    matrices = {
        None: (COUNTS[:, :30], DISTINCT[:30], True),
        "raw": (COUNTS, DISTINCT, True),
        "log": (np.log1p(COUNTS[:, :30]), DISTINCT[:30], False),
        "obsm/X_pca": (COUNTS[:, :3] - 1, None, False),
    }
    for array, (values, names, are_counts) in matrices.items():
        data = du.read(path, array=array)
        np.testing.assert_array_equal(dense(data.compute()), values)
        assert (data.feature_names, data.schema.raw_counts) == (names, are_counts)
        assert data.schema.sparse == (layout != "dense" and names is not None)
    assert ids_of(data) == {"obs_names": CELLS}


@pytest.mark.parametrize(("path", "layout"), [("a.h5ad", "csr"), ("a.zarr", "dense")])
def test_annotations_travel_when_they_are_named(path, layout, small_blocks, ids_of):
    save(path, layout)
    assert ids_of(du.read(path, ids=["kind", "depth"])) == {
        "kind": ["T", "B", None] * 100,
        "depth": [1, None, 3] * 100,
    }
    with pytest.raises(ValueError, match='nearest name is "kind"'):
        du.read(path, ids="kinds")
    with pytest.raises(
        ValueError, match=r"no array \"counts\".*X \(300 x 30\), raw/X \(300 x 40\)"
    ):
        du.read(path, array="counts")
    chosen = du.read(path, columns=["gene3", "NA"])
    np.testing.assert_array_equal(dense(chosen.compute()), COUNTS[:, [7, 0]])


def test_the_categories_of_version_0_7_are_found(ids_of):
    with h5py.File("a.h5ad", "w") as file:
        file.update({"X": COUNTS[:2, :2], "obs/cell": ["a", "b"], "var/_index": ["g", "h"]})
        file.update({"obs/kind": np.int8([1, -1]), "obs/__categories/kind": ["B", "T"]})
        file["obs"].attrs.update({"_index": "cell", "column-order": ["kind"]})
        file["var"].attrs.update({"_index": "_index", "column-order": []})
    found = ids_of(du.read("a.h5ad", ids=["cell", "kind"]))
    assert found == {"cell": ["a", "b"], "kind": ["T", None]}


@pytest.mark.parametrize(
    ("layout", "array", "value"),
    [
        ("csr", "indices", 30),
        ("csr", "indptr", 10**6),
        ("csc", "indices", -1),
        ("csc", "indptr", 0),
    ],
)
def test_entries_outside_the_matrix_are_damage(layout, array, value):
    save("a.h5ad", layout)
    with h5py.File("a.h5ad", "r+") as file:
        file[f"X/{array}"][5] = value
    with pytest.raises(ValueError, match=r"a\.h5ad is damaged"):
        du.read("a.h5ad").compute()


def test_the_early_layout_equals_anndata(shared_data, ids_of):
    path = shared_data / "singlecell" / "pbmc68k_reduced.h5ad"
    cells = anndata.read_h5ad(path)
    for array, expected in {None: cells, "raw": cells.raw}.items():
        data = du.read(path, array=array, ids=["obs_names", "bulk_labels", "n_genes"])
        np.testing.assert_array_equal(dense(data.compute()), dense(expected.X))
        assert data.feature_names == list(expected.var_names) and not data.schema.raw_counts
        assert ids_of(data) == {
            "obs_names": list(cells.obs_names),
            **cells.obs[["bulk_labels", "n_genes"]].to_dict("list"),
        }
    np.testing.assert_array_equal(du.read(path, array="X_pca"), cells.obsm["X_pca"])


def save_folder(folder, counts=COUNTS, *, kinds=None, prefix=""):
    """As Cell Ranger 3 writes it or, with no `kinds`, as version 2 does."""
    matrix = io.BytesIO()
    scipy.io.mmwrite(matrix, scipy.sparse.coo_array(counts.T.astype(int)), symmetry="general")
    columns = [[f"ENSG{n}" for n in range(40)], GENES, *filter(None, [kinds])]
    texts = {
        "matrix.mtx": matrix.getvalue().decode(),
        "barcodes.tsv": "\n".join(CELLS[: len(counts)]),
        "features.tsv" if kinds else "genes.tsv": "\n".join(
            map("\t".join, zip(*columns, strict=True))
        ),
    }
    Path(folder).mkdir(exist_ok=True)
    for name, text in texts.items():
        content = gzip.compress(text.encode()) if kinds else text.encode()
        Path(folder, prefix + name + ".gz" * bool(kinds)).write_bytes(content)


@pytest.mark.parametrize("given", ["s", "s/*", "s/GSM1_matrix.mtx"])
@pytest.mark.parametrize("n_cells", [300, 40])
def test_a_10x_folder_has_cells_as_rows(given, n_cells, small_blocks, ids_of):
    save_folder("s", COUNTS[:n_cells], prefix="GSM1_")
    data = du.read(given)
    np.testing.assert_array_equal(data.compute().toarray(), COUNTS[:n_cells])
    assert (data.feature_names, ids_of(data)) == (DISTINCT, {"barcode": CELLS[:n_cells]})
    assert data.schema.raw_counts


@pytest.mark.parametrize("path", ["s", "s.h5"])
def test_antibodies_are_kept_apart_from_genes(path, caplog, ids_of):
    kinds = ["Gene Expression"] * 35 + ["Antibody Capture"] * 5
    save_folder("s", kinds=kinds)
    with h5py.File("s.h5", "w") as file:
        matrix = scipy.sparse.csc_array(COUNTS.T.astype(np.int32))
        for name in "data", "indices", "indptr", "shape":
            file[f"matrix/{name}"] = getattr(matrix, name)
        file["matrix/barcodes"] = np.array([cell.encode() for cell in CELLS])
        file["matrix/features/name"] = np.array(GENES, "S")
        file["matrix/features/feature_type"] = np.array(kinds, "S")
    with caplog.at_level(logging.INFO, "dunsup"):
        data = du.read(path)
    assert "--array picks another: Antibody Capture" in caplog.text
    np.testing.assert_array_equal(data.compute().toarray(), COUNTS[:, :35])
    assert (data.feature_names, ids_of(data)) == (DISTINCT[:35], {"barcode": CELLS})
    antibodies = du.read(path, array="Antibody Capture")
    np.testing.assert_array_equal(antibodies.compute().toarray(), COUNTS[:, 35:])


def test_cells_of_several_samples_carry_their_file(ids_of):
    save_folder("a", COUNTS[:2])
    save_folder("b", COUNTS[:1])
    assert ids_of(du.read(["a", "b"])) == {
        "file": ["a/matrix.mtx", "a/matrix.mtx", "b/matrix.mtx"],
        "barcode": [*CELLS[:2], CELLS[0]],
    }


def test_a_10x_folder_whose_names_do_not_fit_is_refused():
    save_folder("s")
    Path("s/barcodes.tsv").write_text("\n".join(["barcode", *CELLS]), "utf-8")
    with pytest.raises(ValueError, match=r"300 cells.*301 barcodes.*no header"):
        du.read("s")
    Path("s/genes.tsv").unlink()
    with pytest.raises(ValueError, match=r"no features\.tsv"):
        du.read("s")


def test_the_public_10x_folder_equals_anndata(shared_data, ids_of):
    folder = shared_data / "singlecell" / "10x_v3_chr21"
    data, cells = du.read(folder), anndata.io.read_mtx(folder / "matrix.mtx.gz").T
    names = [
        pd.read_csv(folder / f"{n}.tsv.gz", sep="\t", header=None) for n in ("barcodes", "features")
    ]
    np.testing.assert_array_equal(data.compute().toarray(), cells.X.toarray())
    assert (ids_of(data)["barcode"], data.feature_names) == (list(names[0][0]), list(names[1][1]))


def test_workers_read_the_same_cells(on_cluster, tmp_path, ids_of):
    save("a.h5ad", compression="gzip")
    save("b.zarr", "csc")
    with on_cluster(), settings.override(block_size=10_000):
        for data in map(du.read, ["a.h5ad", "b.zarr"]):
            np.testing.assert_array_equal(data.compute().toarray(), COUNTS[:, :30])
