import pytest

from dunsup.storage.atomic import staged


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_outputs_appear_together_or_not_at_all(tmp_path):
    with pytest.raises(KeyboardInterrupt), staged(tmp_path / "a", tmp_path / "b") as (a, _):
        a.write_text("new")
        raise KeyboardInterrupt
    assert names(tmp_path) == []
    with staged(tmp_path / "a", tmp_path / "b") as (a, b):
        a.write_text("new")
        b.mkdir()
        assert not (tmp_path / "a").exists()
    assert names(tmp_path) == ["a", "b"]


def test_an_old_output_comes_back_if_another_cannot_be_put_in_place(tmp_path):
    (tmp_path / "a").write_text("old")
    with (
        pytest.raises(FileNotFoundError),
        staged(tmp_path / "a", tmp_path / "b", overwrite=True) as (a, _),
    ):
        a.write_text("new")
    assert names(tmp_path) == ["a"]
    assert (tmp_path / "a").read_text() == "old"


def test_a_file_that_appears_meanwhile_is_not_replaced(tmp_path):
    with pytest.raises(FileExistsError, match="--overwrite"), staged(tmp_path / "a") as (a,):
        a.write_text("ours")
        (tmp_path / "a").write_text("theirs")
    assert (tmp_path / "a").read_text() == "theirs"


def test_a_folder_of_other_files_is_never_replaced(tmp_path):
    (tmp_path / "thesis").mkdir()
    (tmp_path / "thesis" / "chapter.tex").touch()
    with (
        pytest.raises(FileExistsError, match="other files"),
        staged(tmp_path / "thesis", overwrite=True),
    ):
        pass


def test_the_next_writer_clears_away_what_a_killed_one_left(tmp_path):
    (left := tmp_path / ".a.csv.0123456789ab.partial").mkdir()
    (left / "a.csv").write_text("half")
    with staged(tmp_path / "a.csv") as (draft,):
        draft.write_text("whole")
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]


def test_of_two_writers_at_once_the_later_publishes_nothing(tmp_path):
    with (
        pytest.raises(FileExistsError, match="Another job"),
        staged(tmp_path / "a.zarr", overwrite=True) as (slow,),
    ):
        with staged(tmp_path / "a.zarr") as (quick,):
            quick.mkdir()
            (quick / "zarr.json").write_text("quick")
        (slow / "c").mkdir(parents=True)
    assert [path.name for path in tmp_path.rglob("*")] == ["a.zarr", "zarr.json"]
