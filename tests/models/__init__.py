"""A saved model of each estimator, which every later release must open. None is ever rewritten.

Each archive has `model.zarr`, and in `result.npy` its main result for the rows of `rows.npy`.
`python -m tests.models` adds those that are missing for this format version.
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np

import dunsup as du
from dunsup.estimator.saving import FORMAT_VERSION, public_estimators
from tests.cases import all_cases, main_result
from tests.rows import computed, in_blocks

FOLDER = Path(__file__).parent
DOCUMENTS = np.array(["red fish, blue fish", "one fish", "two red kites"])


def missing():
    return [name for name in public_estimators() if not _archive(name).with_suffix(".zip").exists()]


def add(name):
    if name == "CountVectorizer":
        model, rows = du.CountVectorizer().fit(DOCUMENTS), DOCUMENTS
    else:
        case = next(case for case in all_cases().values() if type(case.model).__name__ == name)
        model, rows = case.fit(in_blocks(case.rows, 2)), case.rows[:20]
    with tempfile.TemporaryDirectory() as folder:
        du.save(model, Path(folder, "model.zarr"))
        np.save(Path(folder, "rows.npy"), rows)
        np.save(Path(folder, "result.npy"), computed(main_result(model, rows)))
        shutil.make_archive(_archive(name), "zip", folder)


def _archive(name):
    return FOLDER / f"{name}-v{FORMAT_VERSION}"
