from pathlib import Path

import numpy as np
import pytest
import zarr

OUTPUTS = "-o out.zarr --write out.csv"
MISTAKES = {
    f"fit kmeans absent.csv {OUTPUTS}": "absent.csv does not exist",
    f"fit kmeans cut.npy {OUTPUTS}": "cut.npy is damaged",
    f"fit pca gap.csv {OUTPUTS}": 'gap.csv, line 4, column "y": the value is missing',
    f"fit kmeans inf.npy --n-clusters 2 {OUTPUTS}": "inf.npy, row 2, column 1: the value is inf",
    f"fit pca gap.csv --standardize {OUTPUTS}": 'gap.csv, line 4, column "y"',
    f"fit pca word.csv {OUTPUTS}": "pass --na-values tbd",
    f"fit kmeans header.csv {OUTPUTS}": "no rows",
    "convert header.csv -o out.zarr": "no rows",
    "apply model.zarr header.csv -o out.csv": "no rows",
    f"fit kmeans good.csv --n-clusters 4 {OUTPUTS}": "more clusters than rows",
    "apply model.zarr other.csv -o out.csv": 'other.csv has no column "y"',
    "apply model.zarr gap.csv -o out.csv": 'gap.csv, line 4, column "y"',
    "apply model.zarr inf.npy -o out.csv --columns 0": "expecting 2 features",
    "apply absent.zarr good.csv -o out.csv": "absent.zarr does not exist",
    "apply good.csv model.zarr -o out.csv": "good.csv is not a dunsup model",
    "fit pca model.zarr": "model.zarr is a dunsup model, not data",
    "fit pca good.csv -o model.zarr --write out.csv": "model.zarr exists",
    "fit pca word.csv -o out.zarr --write other.csv": "other.csv exists",
    "fit pca good.csv --write ./good.csv --overwrite": "would change the input good.csv",
    "apply model.zarr good.csv -o model.zarr --overwrite": "would change the input model.zarr",
    "convert one.zarr -o one.zarr/inner.npy": "would change the input one.zarr",
    "fit pca good.csv -o out.zarr --write out.zarr": "same name",
    "fit pca good.csv -o nowhere/out.zarr": "no folder nowhere",
    "fit pca good.csv --write out.xlsx": "Cannot tell the format of out.xlsx",
    "fit pca good.csv -o labels.csv": "goes to --write",
    f"fit pca one.zarr --memory-limit 600MB {OUTPUTS}": "raise --memory-limit",
    "fit pca good.csv --memory-limit 10MB": "Raise --memory-limit",
    "fit pca good.csv --memory-limit lots": "'lots' is not a size",
    "fit pca good.csv --workers 0": "--workers must be at least 1",
    "fit kmeans good.csv --checkpoint good.csv": "--checkpoint needs a folder",
    "fit kmeans good.csv --n-clusters many": "--n-clusters must be an integer of at least 1",
    "fit kmeans good.csv --init best": "--init must be 'k-means||' or 'k-means++' or 'random', not",
    "fit kmeans good.csv --pca 1.5": "--pca must be",
    f"fit kmeans word.csv --with odds {OUTPUTS}": 'no "odds" for --with. It has distance',
    "fit kmeans good.csv --with distance": "needs --write",
    "fit pca good.csv --ids @absent.txt": "absent.txt does not exist",
    "show model.zarr --export components -o out.csv": "kmeans has no components",
    "show model.zarr --export centres": "go together",
    "generate blobs --rows 0 -o out.zarr": "--rows must be",
}


@pytest.fixture
def files(dunsup):
    Path("good.csv").write_text("x,y\n1,2\n3,5\n4,1\n")
    Path("gap.csv").write_text("x,y\n1,2\n3,5\n4,\n")
    Path("word.csv").write_text("x,y\n1,2\n3,5\n4,tbd\n")
    Path("header.csv").write_text("x,y\n")
    Path("other.csv").write_text("x,z\n1,2\n")
    np.save("inf.npy", [[1, 2], [3, 5], [4, np.inf]])
    Path("cut.npy").write_bytes(Path("inf.npy").read_bytes()[:-8])
    zarr.create_array("one.zarr", shape=(10**7, 8), chunks=(10**7, 8), dtype="f8")
    dunsup("fit kmeans good.csv --n-clusters 2 -o model.zarr")


@pytest.mark.parametrize("line", MISTAKES)
def test_a_mistake_gets_one_message_and_changes_nothing(line, dunsup, files, contents):
    before, outcome = contents(), dunsup(line, status=1)
    *notes, message = outcome.err.splitlines()
    assert message.startswith("Error: ")
    assert MISTAKES[line] in message
    assert all(note.startswith(("Using ", "Left out: ", "Note: ")) for note in notes)
    assert (outcome.out, contents()) == ("", before)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit kmean a.csv", "kmeans"),
        ("fit kmeans a.csv --n-cluster 3", "--n-clusters"),
        ("fit kmeans", "FILES"),
        ("convert a.csv", "--output"),
    ],
)
def test_a_misused_command_points_to_the_right_use(line, message, dunsup):
    (error,) = dunsup(line, status=2).err.splitlines()
    assert message in error
