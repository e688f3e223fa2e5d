import shutil

import numpy as np
import pytest

import dunsup as du
from dunsup.estimator.saving import read_model
from dunsup.workflow.summary import summarize
from tests.cases import main_result
from tests.models import FOLDER, missing
from tests.rows import computed


def test_every_estimator_has_a_saved_model():
    assert missing() == []


@pytest.mark.parametrize("archive", sorted(FOLDER.glob("*.zip")), ids=lambda path: path.stem)
def test_a_saved_model_opens_and_gives_the_result_that_it_gave(archive, tmp_path):
    shutil.unpack_archive(archive, tmp_path)
    model, expected = du.load(tmp_path / "model.zarr"), np.load(tmp_path / "result.npy")
    result = computed(main_result(model, np.load(tmp_path / "rows.npy")))
    np.testing.assert_allclose(result, expected, atol=1e-5 * abs(expected).max())
    assert model.method in next(summarize(read_model(tmp_path / "model.zarr"), in_full=True))
