import os
import stat
import subprocess
import sys

FIT = """
import dask, numpy as np, dunsup as du
X = np.random.default_rng(0).standard_normal((4000, 20), np.float32)
with dask.config.set({"num_workers": 4, "dunsup.block-size": "20kB"}):
    print(np.bincount(du.KMeans(5, init=X[:5]).fit(X).labels_))
"""


def run(program, **environment):
    return subprocess.check_output([sys.executable, "-c", program], env=os.environ | environment)


def test_threads_compile_side_by_side_for_any_processor_into_a_private_cache(tmp_path):
    plainest = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    assert run(FIT, NUMBA_CACHE_DIR=str(tmp_path), **plainest) == run(FIT)
    assert list(tmp_path.rglob("*.nbi"))
    assert stat.S_IMODE((tmp_path / "dunsup-kernels").stat().st_mode) == 0o700


def test_kernels_work_where_no_private_cache_can_be_written(tmp_path):
    (tmp_path / "file").touch()
    program = "from dunsup.numerics.streams import uniforms; print(uniforms(1, 2, 3))"
    assert run(program, NUMBA_CACHE_DIR=str(tmp_path / "file" / "cache")) == run(program)
    (open_to_all := tmp_path / "dunsup-kernels").mkdir()
    open_to_all.chmod(0o777)
    assert run(program, NUMBA_CACHE_DIR=str(tmp_path)) == run(program)
    assert not list(open_to_all.iterdir())


def test_an_edited_helper_in_another_file_is_compiled_anew(tmp_path):
    header = "from dunsup.numerics.compiling import kernel\n"
    (tmp_path / "outer.py").write_text(f"{header}from inner import f\n@kernel\ndef g(): return f()")
    places = {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    for value in 1, 22:
        (tmp_path / "inner.py").write_text(f"{header}@kernel\ndef f(): return {value}")
        assert int(run("import outer; print(outer.g())", **places)) == value
