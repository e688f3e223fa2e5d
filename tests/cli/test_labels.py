from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr

import dunsup as du

KINDS = np.array(["bee", "cat", "Zebra"])
FIT = "fit seeded-kmeans pool.csv --standardize --write out.csv --overwrite"


@pytest.fixture
def pool(people):
    """pool.csv: the people, of whom 30 have a `kind`. The table has each one's `truth`."""
    table = people.drop(columns="w")
    truth = KINDS[(table[["age", "income", "rate"]] / [1, 1000, 0.01]).to_numpy().argmax(axis=1)]
    table.assign(kind=np.where(table.index < 30, truth, "")).to_csv("pool.csv", index=False)
    return table.assign(truth=truth)


def read(name):
    return pd.read_csv(name, dtype=str, keep_default_na=False, encoding="utf-8-sig")


def test_a_column_of_words_with_gaps_labels_every_row(dunsup, pool):
    told = dunsup(
        "fit semi-gmm pool.csv --labels kind --ids user -o m.zarr --write out.csv --with "
        "probabilities --report r.html"
    )
    assert "Labelled rows: 30. Classes: Zebra" in told.err
    found = read("out.csv")
    assert list(found) == ["user", "label", *(f"probability_{kind}" for kind in sorted(KINDS))]
    assert found["label"].tolist() == pool["truth"].tolist()
    assert "Class Zebra" in Path("r.html").read_text()
    pool.drop(columns="truth").to_csv("new.csv", index=False)
    dunsup("apply m.zarr new.csv -o new.parquet")
    assert pd.read_parquet("new.parquet")["label"].tolist() == pool["truth"].tolist()
    dunsup("apply m.zarr new.csv -o new.zarr")
    assert (
        np.asarray(du.read("new.zarr")).tolist()
        == np.searchsorted(sorted(KINDS), pool["truth"]).tolist()
    )
    assert "Zebra, bee, cat" in dunsup("apply m.zarr new.csv -o new.npy").err


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["3", "7.0", " 3 ", "", "NA", "?"], [3, 7]),
        (["3", "7", "3", "-1", "-1", "-1"], [3, 7]),
        (["-1", "1", "-1", "", "", ""], [-1, 1]),
        (["spam", "Ham", "Spam ", "-1", "NA", "n/a"], ["Ham", "spam"]),
        (["AA", "Aa", "AA", "", "", ""], ["AA", "Aa"]),
        (["07", "12", "7", "", "", ""], ["07", "12"]),
        (["NA", "DK", "NA", "", "", ""], ["DK", "NA"]),
        (["none", "crack", "none", "", "?", ""], ["crack", "none"]),
    ],
)
def test_labels_are_read_as_they_were_meant(dunsup, pool, cells, classes):
    pool.assign(kind=np.resize(cells, 600)).drop(columns="truth").to_csv("pool.csv", index=False)
    dunsup(f"{FIT} --labels KIND -o m.zarr")
    model = du.load("m.zarr")
    assert model[-1].classes_.tolist() == classes
    assert sorted(model[-1].class_count_) == [100, 200]
    assert list(model[0].feature_names_in_) == ["age", "income", "rate"]


def test_a_labelled_row_keeps_its_label_also_beside_extras(dunsup, pool):
    table = read("pool.csv")
    table.loc[0, "kind"] = odd = next(kind for kind in KINDS if kind != table["kind"][0])
    table.to_csv("pool.csv", index=False)
    dunsup(f"{FIT} --labels kind --with distance")
    assert read("out.csv")["label"].tolist() == [odd, *pool["truth"][1:]]


@pytest.mark.parametrize(
    "saved",
    [
        lambda few: few.to_csv("few.csv", index=False),
        lambda few: few.assign(user=few["user"].astype(int)).to_csv(
            "few.csv", sep=";", index=False
        ),
        lambda few: few[["truth", "user"]].to_csv("few.csv", index=False, encoding="utf-8-sig"),
        lambda few: (
            pd.DataFrame({"who": "me", "note": "hm", "label": few["truth"]})
            .rename_axis("row")
            .to_csv("few.csv")
        ),
        lambda few: few["truth"].rename_axis("Row").to_csv("few.csv"),
        lambda few: pd.concat([few, few]).rename(columns=str.upper).to_csv("few.csv", index=False),
    ],
)
def test_a_file_of_labels_is_matched_by_id(dunsup, pool, saved):
    saved(pool[["user", "truth"]].iloc[590:100:-17])
    dunsup(f"{FIT} --labels few.csv")
    assert read("out.csv")["label"].tolist() == pool["truth"].tolist()


def test_a_numeric_key_of_a_label_file_and_its_namesake_are_no_features(dunsup, pool):
    table = pool.assign(user=np.arange(600)[::-1] + 1000, truth=pd.factorize(pool["truth"])[0])
    table.to_parquet("pool.parquet")
    table[["user", "truth"]][:30].to_csv("few.csv", index=False)
    dunsup("fit seeded-kmeans pool.parquet --labels few.csv --standardize -o m.zarr")
    model = du.load("m.zarr")
    assert list(model[0].feature_names_in_) == ["age", "income", "rate"]
    assert model[-1].class_count_.sum() == 30


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "user,label\n0001,bee\nnobody,cat\n",
            'few.csv, line 3: no row of the input has the user "nobody"',
        ),
        (
            "user,label\n0001,bee\n0002,cat\n1,cat\n",
            'The user "0001" has two labels: "bee" in few.csv, line 2 and "cat" in few.csv, line 4',
        ),
        ("user,label\n0001,\n", 'few.csv has no labels. Fill in its column "label"'),
        ("user,label\n0001,bee\n0002,Bee\n", 'one class, "bee"'),
        ("0001,bee\n0002,cat\n", "Its first line must name an id"),
        ("row,label\n600,bee\n", "no row of the input has"),
    ],
)
def test_a_bad_file_of_labels_is_refused_with_the_cause(dunsup, pool, text, message):
    Path("few.csv").write_text(text)
    assert message in dunsup("fit semi-gmm pool.csv --labels few.csv", 1).err


def test_mistaken_options_are_refused(dunsup, pool):
    assert "needs --labels" in dunsup("fit semi-gmm pool.csv", 1).err
    assert 'nearest name is "kind"' in dunsup("fit semi-gmm pool.csv --labels kinds", 1).err
    assert "continuous" in dunsup("fit semi-gmm pool.csv --labels age", 1).err
    assert "takes no labels" in dunsup("fit kmeans pool.csv --labels pool.csv", 1).err
    assert "is for constrained" in dunsup("fit kmeans pool.csv --must-link pool.csv", 1).err
    assert "--fit-rows" in dunsup("fit semi-gmm pool.csv --labels kind --fit-rows 99", 1).err
    pool.assign(kind=np.resize([-1, 1], 600)).to_csv("pool.csv", index=False)
    assert "only labels are -1 and +1" in dunsup("fit semi-gmm pool.csv --labels kind", 1).err


def in_a_spreadsheet(id):
    """What Excel saves of a cell."""
    if id.isdigit():
        return f"{int(id):.5E}" if len(id.lstrip("0")) > 11 else str(int(id))
    return pd.Timestamp(id).strftime("%-d/%-m/%Y") if id[0].isdigit() else id


@pytest.mark.parametrize(
    "ids",
    [
        None,
        [f"{i:05}" for i in range(600)],
        [str(1234567890123456789 + i) for i in range(600)],
        pd.date_range("2020-01-01", periods=600).strftime("%Y-%m-%d"),
        [f"=Žofie {i}" for i in range(600)],
        ["same"] * 600,
    ],
)
def test_a_query_filled_in_with_a_spreadsheet_is_taken_as_it_is(dunsup, pool, ids):
    table = pool[["age", "income", "rate"]].copy()
    table.loc[[3, 50], "age"] = np.nan
    table.assign(**{} if ids is None else {"user": ids}).to_csv("pool.csv", index=False)
    seen, given = set(), []
    for name in "first.csv", "second.csv":
        labels = f"--labels {','.join(given)}" * bool(given)
        dunsup(f"query pool.csv --standardize --missing drop -n 9 -o {name} {labels}")
        sheet = read(name)
        rows = sheet["row_number"].astype(int)
        assert (sheet["label"] == "").all() and len(set(rows) - seen - {3, 50}) == 9
        assert ("guess" in sheet) == bool(given)
        np.testing.assert_array_equal(sheet["age"].astype(float), table["age"][rows])
        sheet["label"] = pool["truth"][rows].to_numpy()
        sheet["age"] = sheet["age"].astype(float).round(4)
        if ids is not None:
            assert not sheet["user"].str.startswith("=").any()
            sheet["user"] = sheet["user"].map(in_a_spreadsheet)
        sheet.iloc[::-1].to_csv(
            name,
            index=False,
            sep=";",
            decimal=",",
            encoding="cp1252",
            errors="replace",
            lineterminator="\r\n",
        )
        seen |= set(rows)
        given.append(name)
    dunsup(f"{FIT} --missing drop --labels {','.join(given)}")
    assert read("out.csv")["label"].tolist() == pool["truth"].mask(table["age"].isna(), "").tolist()


def test_a_query_follows_its_ids_when_the_pool_changes_or_says_that_it_cannot(dunsup, pool):
    for columns, status in (["user", "age", "income", "rate"], 0), (["age", "income", "rate"], 1):
        pool[columns].to_csv("pool.csv", index=False)
        dunsup("query pool.csv --standardize -n 9 -o ask.csv --overwrite")
        sheet = read("ask.csv")
        sheet["label"] = pool["truth"][sheet["row_number"].astype(int)].to_numpy()
        sheet.to_csv("ask.csv", index=False)
        pool[columns][::-1].to_csv("pool.csv", index=False)
        told = dunsup(f"{FIT} --labels ask.csv", status)
    assert "Has the input changed?" in told.err
    assert read("out.csv")["label"].tolist() == pool["truth"][::-1].tolist()


def test_a_query_shows_documents_and_numbers_the_rows_of_an_array(dunsup, pool):
    texts = [
        f"{kind} {kind}s food" + " row_number" * (i % 9 == 0)
        for i, kind in enumerate(pool["truth"])
    ]
    pd.DataFrame({"text": texts, "kind": read("pool.csv")["kind"]}).to_json(
        "posts.jsonl", orient="records", lines=True
    )
    dunsup("query posts.jsonl --text --labels kind -n 2 -o ask.csv")
    for _, entry in read("ask.csv").iterrows():
        assert (entry["text"], entry["kind"]) == (texts[int(entry["row_number"])], "")
    zarr.create_array("pool.zarr", data=pool[["age", "income", "rate"]].to_numpy())
    dunsup("query pool.zarr -n 5 -o rows.csv")
    assert list(read("rows.csv")) == ["row_number", "label"]


def test_constraints_come_from_files_of_id_pairs(dunsup, pool):
    (a, b), (c,) = (
        pool["user"][pool["truth"] == "bee"][:2],
        pool["user"][pool["truth"] == "cat"][:1],
    )
    Path("must.csv").write_text(f"first,second\n{a},{c}\n")
    Path("cannot.csv").write_text(f"{a},{b}\n")
    fit = "fit constrained-kmeans pool.csv --standardize --n-clusters 3 --must-link must.csv"
    dunsup(f"{fit} --cannot-link cannot.csv --write out.csv --with distance")
    label = read("out.csv").set_index("user")["label"]
    assert label[a] == label[c] != label[b]
    Path("cannot.csv").write_text(f"{c},{a}\n")
    told = dunsup(f"{fit} --cannot-link cannot.csv", 1)
    assert a in told.err and c in told.err
    Path("cannot.csv").write_text(f"9998,9999\n{a},{b}\n")
    assert "cannot.csv, line 1: no row" in dunsup(f"{fit} --cannot-link cannot.csv", 1).err
    Path("cannot.csv").write_text(f"{a},{b}\n{a},nobody\n")
    assert "cannot.csv, line 2: no row" in dunsup(f"{fit} --cannot-link cannot.csv", 1).err


def test_a_sweep_scores_a_classifier_by_labels_that_it_hides(dunsup, pool):
    dunsup(
        "sweep label-spreading pool.csv --labels kind --standardize --vary n-neighbors=5,9 -o s.csv"
    )
    assert pd.read_csv("s.csv")["accuracy"].tolist() == [1, 1]


def test_a_job_fits_again_when_its_labels_change(dunsup, pool):
    Path("job.toml").write_text(
        '[input]\nfiles = "pool.csv"\nlabels = "few.csv"\nstandardize = true\n'
        '[[steps]]\nmethod = "seeded-kmeans"\n[output]\nmodel = "m.zarr"\n'
    )
    for count in 20, 25:
        pool[["user", "truth"]][:count].to_csv("few.csv", index=False)
        dunsup("run job.toml")
        assert du.load("m.zarr")[-1].class_count_.sum() == count
    assert "Nothing to do" in dunsup("run job.toml").err


def test_views_are_typed_with_a_semicolon_between(dunsup, pool):
    dunsup("fit co-training pool.csv --labels kind --views 'age,rate;income' -o m.zarr")
    assert [view.tolist() for view in du.load("m.zarr").views_] == [[0, 2], [1]]


@pytest.mark.parametrize("labelling", ["", "--labels kind"])
def test_a_query_keeps_clear_of_the_inputs_names_and_of_added_notes(dunsup, pool, labelling):
    read("pool.csv").assign(row_number=np.arange(1, 601), label=0).to_csv("pool.csv", index=False)
    dunsup(f"query pool.csv --ids row_number --standardize -n 9 -o ask.csv {labelling}")
    sheet, column = read("ask.csv"), "kind" if labelling else "new_label"
    sheet[column] = pool["truth"][sheet["row_number"].astype(int) - 1].to_numpy()
    sheet.insert(2, "note", "hm")
    sheet.to_csv("ask.csv", index=False)
    assert "Using 3 columns" in dunsup(f"{FIT} --ids row_number --labels ask.csv").err
    assert read("out.csv")["label"].tolist() == pool["truth"].tolist()


def test_a_changed_pool_is_noticed_where_ids_do_not_tell_rows_apart(dunsup, pool):
    pool.assign(user="same").drop(columns="truth").to_csv("pool.csv", index=False)
    dunsup("query pool.csv -n 4 -o ask.csv")
    read("ask.csv").assign(label=["a", "b"] * 2).to_csv("ask.csv", index=False)
    read("pool.csv")[1:].to_csv("pool.csv", index=False)
    assert "Name in --ids" in dunsup(f"{FIT} --labels ask.csv", 1).err


def test_words_of_documents_are_not_taken_for_the_columns_of_a_query(dunsup, pool):
    texts = [f"{kind} {'user label text' * (i % 9 == 0)}" for i, kind in enumerate(pool["truth"])]
    pool[["user"]].assign(text=texts).to_csv("posts.csv", index=False)
    pool[["user", "truth"]][1:9].to_csv("few.csv", index=False)
    dunsup("query posts.csv --text --labels few.csv -n 2 -o ask.csv")
    sheet = read("ask.csv")
    assert sheet["user"].tolist() == pool["user"][sheet["row_number"].astype(int)].tolist()


def test_a_query_that_was_rearranged_is_read_rightly_or_refused(dunsup, pool):
    dunsup("query pool.csv --standardize -n 9 -o ask.csv")
    sheet = read("ask.csv")
    sheet["label"] = pool["truth"][sheet["row_number"].astype(int)].to_numpy()
    sheet.drop(columns="label").to_csv("ask.csv", index=False)
    assert "must name" in dunsup(f"{FIT} --labels ask.csv", 1).err
    sheet.assign(user=sheet["user"].to_numpy()[::-1]).to_csv("ask.csv", index=False)
    assert "sorted on its own" in dunsup(f"{FIT} --labels ask.csv", 1).err
    sheet.drop(columns="label").assign(category=sheet["label"]).to_csv("ask.csv", index=False)
    dunsup(f"{FIT} --labels ask.csv")
    assert read("out.csv")["label"].tolist() == pool["truth"].tolist()


def test_labels_come_from_an_array_or_from_a_cells_annotation(dunsup, pool):
    anndata = pytest.importorskip("anndata")
    codes = np.where(pool.index < 30, pd.factorize(pool["truth"])[0], -1)
    np.save("y.npy", codes)
    rows = pool[["age", "income", "rate"]].to_numpy()
    anndata.AnnData(rows, pd.DataFrame({"kind": codes}, pool["user"].astype(object))).write(
        "a.h5ad"
    )
    for labels in "y.npy", "kind":
        dunsup(f"fit seeded-kmeans a.h5ad --standardize --labels {labels} --write {labels}.csv")
        assert (
            pd.read_csv(f"{labels}.csv")["label"].tolist()
            == pd.factorize(pool["truth"])[0].tolist()
        )
