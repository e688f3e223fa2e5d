import csv
import gzip
import io
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dunsup as du
from dunsup.engine import settings
from dunsup.io.csv import ranges
from dunsup.io.csv.records import LONGEST_CELL, Dialect
from dunsup.io.files import File


def saved(content, name="a.csv"):
    content = content.encode() if isinstance(content, str) else content
    Path(name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    return name


@pytest.fixture(params=["a.csv", "a.csv.gz"])
def name(request):
    return request.param


@pytest.mark.parametrize(
    "content",
    [
        "n,x,y\na,1.5,2\nb,-3,4e1\n",
        "n,x,y\na,1.5,2\nb,-3,4e1",
        "\ufeffn,x,y\r\na,1.5,2\r\nb,-3,4e1\r\n",
        "n,x,y\ra,1.5,2\rb,-3,4e1\r",
        "n;x;y\na;1.5;2\nb;-3;4e1\n",
        "n\tx\ty\na\t1.5\t2\nb\t-3\t4e1\n",
        "n|x|y\na|1.5|2\nb|-3|4e1\n",
        "n x y\na 1.5 2\nb -3 4e1\n",
        '"n","x","y"\n"a","1.5","2"\n"b","-3","4e1"\n',
        "n, x, y\na, 1.5, 2\nb, -3 , +4e1\n",
        "\n\nn,x,y\n\na,1.5,2\n\nb,-3,4e1\n\n",
        "n,x,y,\na,1.5,2,\nb,-3,4e1,\n",
        "n,x,y\na,1.5,2,,\nb,-3,4e1,,\n",
        "n,x,y,,\na,1.5,2\nb,-3,4e1\n",
        "n,x,y\na,1.5,2\n,,\n \t\nb,-3,4e1\n,,\r\n,,",
        ",,\nn,x,y\n,,\na,1.5,2\nb,-3,4e1\n",
        'n, x, y\n"a", "1.5", "2"\n"b", "-3", "4e1"\n',
        "n;x;y\na;1,5;2\nb;-3;4,0E+01\n",
        'n,x,y\na,"1,5",2\nb,\u22123,40\n',
        "Sales, by region\n\nn;x;y\na;1,5;2\nb;-3;40\n",
        "Sales,,\n,,\nn,x,y\na,1.5,2\nb,-3,4e1\n",
        "Exported,2024-01-15,\nn,x,y\na,1.5,2\nb,-3,4e1\n",
        ",Sizes,\nn,x,y\na,1.5,2\nb,-3,4e1\n",
        "n,x,y,,,\na,1.5,2,,,\nb,-3,4e1,,,\n",
        "n     x     y\na   1.5     2 \nb    -3   4e1\n",
        ' "n"  "x"  "y"\r\n "a"  1.5    2\r\n "b"   -3  4e1\r\n',
        "sep=;\nn;x;y\na;1.5;2\nb;-3;4e1\n",
        "# made by hand\n# in 2024\nn\tx\ty\na\t1.5\t2\nb\t-3\t4e1\n",
        "n\tx\ty\r\na\t1.5\t2\r\nb\t-3\t4e1\r\n".encode("utf-16"),
    ],
)
def test_a_table_as_people_save_it(content, name, ids_of):
    data = du.read(saved(content, name))
    assert (data.feature_names, data.compute().tolist()) == (["x", "y"], [[1.5, 2], [-3, 40]])
    assert ids_of(data) == {"n": ["a", "b"]}


@pytest.mark.parametrize("separator", [",", " ", "\t"])
def test_a_file_of_bare_numbers_has_no_header(separator):
    values = np.random.default_rng(0).normal(size=(30, 4))
    np.savetxt("a.txt", values, delimiter=separator)
    data = du.read("a.txt")
    assert data.feature_names is None
    np.testing.assert_array_equal(data, values)


@pytest.mark.parametrize(
    ("content", "names", "n_rows"),
    [
        ("5.1,3.5,setosa\n4.9,3.0,setosa\n", None, 2),
        ("0,1,2\n0.5,0.1,0.2\n", ["0", "1", "2"], 1),
        (",0,1,2\n0,5,1,2\n", ["0", "1", "2"], 1),
        ("land,1960,1961,1962\nPeru,47.9,48.1,48.5\n", ["1960", "1961", "1962"], 1),
        ("land,2019,2020\nPeru,32824861,33304756\n", ["2019", "2020"], 1),
        ("body mass\n3.5\n4\n", ["body mass"], 2),
        ("x,y\n", ["x", "y"], 0),
    ],
)
def test_the_header_is_told_from_a_row(content, names, n_rows):
    data = du.read(saved(content))
    assert (data.feature_names, data.n_rows) == (names, n_rows)


@pytest.mark.parametrize(
    "content",
    [
        "a,tbd,3\nb,2,4\n",
        "0,1\n3,4\n",
        "2019,2020\n1999,2005\n",
        "1,tbd,3\n4,5,6\n",
        ",5,10\na,1,2\n",
    ],
)
def test_an_ambiguous_first_line_needs_the_option(content):
    with pytest.raises(ValueError, match="--header or --no-header"):
        du.read(saved(content))
    assert du.read("a.csv", header=True).n_rows == 1
    assert du.read("a.csv", header=False, na_values="tbd").n_rows == 2


def test_ids_stay_text(ids_of):
    saved("zip,land,key,x\n007,NA,12345678901234567890,1\n120,,5,NA\n330,FR,6,2\n")
    assert ids_of(du.read("a.csv")) == {
        "zip": ["007", "120", "330"],
        "land": ["NA", "", "FR"],
        "key": ["12345678901234567890", "5", "6"],
    }


@pytest.mark.parametrize(
    "cell", ["20240115", "15.01.2024", "1/2/2024", "2024-01-15", "12:30", "10.0.0.1", "A1"]
)
def test_dates_and_the_like_are_text(cell):
    assert du.read(saved(f"t,x\n{cell},1\n{cell},2\n")).feature_names == ["x"]


def test_days_and_seconds_are_dates_only_under_such_a_name():
    saved("Order Date,timestamp,income,day\n45306,1700000000,45306,3\n45310,1700000060,45310,4\n")
    assert du.read("a.csv").feature_names == ["income", "day"]


def test_notes_beside_the_table_do_not_make_a_title_of_its_header():
    assert du.read(saved("name,x,,\na,1,,\nb,2,mean,1.5\n")).compute().tolist() == [[1], [2]]


def test_an_index_that_pandas_wrote_is_no_feature():
    pd.DataFrame({"x": [1.5, 2.5]}).to_csv("a.csv")
    pd.read_csv("a.csv").to_csv("b.csv")
    assert du.read("a.csv").feature_names == du.read("b.csv").feature_names == ["x"]


def test_true_and_false_are_numbers_as_in_parquet():
    assert du.read(saved("b,x\nTrue,1\nFalse,2\n")).compute().tolist() == [[1, 1], [0, 2]]


@pytest.mark.parametrize("line", [2, 700, 3001])
def test_a_stray_word_is_an_error_with_its_place_and_its_cure(line, name, small_blocks):
    lines = ["item,price", *(f"thing,{i}" for i in range(3000))]
    lines[line - 1] = "thing,tbd"
    with pytest.raises(ValueError) as error:
        du.read(saved("\n".join(lines), name)).compute()
    assert str(error.value) == (
        f'{name}, line {line:,}, column "price": "tbd" is not a number. '
        "If it marks a gap, pass --na-values tbd."
    )
    assert np.flatnonzero(np.isnan(du.read(name, na_values="tbd"))).tolist() == [line - 2]


def test_a_gap_is_reported_by_its_line_past_quoted_breaks_and_empty_lines(name, small_blocks):
    saved("note,x\n" + '"two\nlines",1\n\n' * 900 + "last,\n", name)
    with pytest.raises(ValueError, match=rf'{name}, line 2,702, column "x": the value is missing'):
        du.StandardScaler().fit(du.read(name))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ('x,y\n"1,200",2\n"3,400",3\n', '"1,200" has decimals or thousands.*--decimal'),
        ("x;y\n1.200;2\n3.400;3\n", '"1.200" has decimals or thousands.*--decimal'),
        ("x;y\n1,5;2\n2,5;3\n3.5;4\n", 'line 4, column "x": "3.5" is not a number.*both'),
        ("x;y\n" + "1;2\n" * 50_000 + "1,5;2\n", "line 50,002.*--decimal ','"),
        ("x;y\n" + "1;2\n" * 50_000 + "1.234;2\n", 'line 50,002.*"1.234" has decimals or thou'),
        ("x\ty\n980\t2\n12.500\t3\n", '"12.500" has decimals or thousands'),
        ("shop,1,2,3\na,5,6,7\nb,9,2,4\nc,3,3,1\n", "--header or --no-header"),
        ("gene,0.1,1,10\na,5,6,2\nb,9,2,4\nc,3,3,1\n", "--header or --no-header"),
        ("A12,1.5\n123,2.5\n456,3.5\n", "--header or --no-header"),
        ("land,Sales,\n,2020,2021\nN,1,2\nS,5,6\n", "line 2 seems to be a second header"),
        ("  1.0  20.5\n 13.0\n  2.0   5.0\n  2.0   5.0\n", "line 2: the row has 1 cell"),
        ("1,2,3\n5,60,7\n9,2,4\n", "--header or --no-header"),
        ("lat;x\n48.137;1,5\n52.520;2,5\n", r"line 2.*\"48.137\" has dec.*--decimal '\.,'"),
        ("x;y\n" + "1,5;2\n" * 30_000 + "48.137;2\n", 'line 30,002.*"48.137" has decimals'),
        ("year,2020,2021\nland,,\nPeru,1,2\nChad,5,6\n", 'line 2 holds only "land".*pivot'),
        (",v,w\nq,1,1\nLand,,\nPeru,1,2\nChad,5,6\n", 'line 3 holds only "Land".*pivot'),
        ("Device,X200\nDate,2024-01-15\nt,volts\n1,2\n3,4\n", "line 3.*--skip-rows 2"),
        ("By,Ann\n\nname,x\na,2\nb,4\n", "line 3.*--skip-rows 2"),
        ("Rate,100\nGain,2\nname,x\na,2\nb,4\n", "line 3.*--skip-rows 2"),
        ("Sales\namount\n1\n2\n", "line 2.*--skip-rows 1.*--na-values amount"),
        (",Sales\ntown,amount\na,1\nb,2\n", "line 2.*--skip-rows 1"),
        ("Spectrum\n400\t0.1\n401\t0.2\n", "line 1 has 1 cell.*--skip-rows 1"),
        ("name,x\na,1,5\nb,2,5\n", "line 1 has 2 cells"),
        ("a, net;b, kg\n1,5;2,5\n3,5;4,5\n", "--separator ';'"),
        ("x\n1,5\n2,5\n", "decimal commas, pass --separator ';'"),
        ("Sales\n1,2,3\n4,5,6\n", "line 1 has 1 cell.*--skip-rows 1"),
        ("1,2\n3,4,5\n6,7,8\n", "line 1 has 2 cells"),
        ("x,y\nkg,m\n1,2\n3,4\n", "line 2 has no numbers .kg, m.*units"),
        ("gene,10,20\na,0.5,0.25\nb,1.5,2.5\n", "--header or --no-header"),
        ("x," * 250_000 + "y\n", "more than 250,000 columns"),
        (b"PK\3\4", "Excel workbook.*save the sheet as CSV"),
        ("x,y\n$5,2\n$6,3\n", r'"\$5" is not a number'),
        ("x,y\n5%,2\n6%,3\n", '"5%" is not a number'),
        ("x,y\n-,2\n1,3\n", "--na-values=-"),
        ("n,x\na,1\nb,2\nTotal,3\n", "line 4: .*seems to hold totals"),
        ("n,x\na,1\nb,2\nAverage,1.5\n", "line 4: .*seems to hold totals"),
        ("n,x\na,1\nb,2\nTotal,3\n,\n", "line 4: .*seems to hold totals"),
        ("x,y\n" + "1,2\n" * 50_000 + "3", "line 50,002: the row has 1 cell,"),
        ("x,y\n1,2\nx,y\n3,4\n", "line 3.*header seems to be repeated"),
        ('x,n\n1,a\n2,"b\n3,c\n', "line 3: a quote opens"),
        ("x,y\n" + "1" * 100_000 + "z,1\n2,3\n", r'line 2, column "x": "1+\.\.\." is not a number'),
        ("x,x\n1,2\n", '2 columns named "x"'),
        (b"x,n\n" + b"1,a\n" * 50_000 + b"2,Z\xfcrich\n", "line 50,002: .*--encoding cp1252"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_what_could_be_misread_is_refused_with_its_cause(content, message, name):
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        du.read(saved(content, name)).compute()


@pytest.mark.parametrize(
    ("content", "options", "values"),
    [
        ('x,y\n"1,234.5",2\n"7,000",3\n', {}, [[1234.5, 2], [7000, 3]]),
        ("x;y\n1.234,5;2\n7.000;0,125\n", {}, [[1234.5, 2], [7000, 0.125]]),
        ("x;y\n1\u00a0234,5;2\n7 000;3\n", {}, [[1234.5, 2], [7000, 3]]),
        ("x\ty\n980.000\t0\n12.500\t1.250\n", {}, [[980, 0], [12.5, 1.25]]),
        ("key,x\n-8234567890123456789,1\n1234567890123456789,2\n", {}, [[1], [2]]),
        ("1,5;2,5\n3,5;4,5\n", {}, [[1.5, 2.5], [3.5, 4.5]]),
        ("x;y\n1.200;2\n", {"decimal": ","}, [[1200, 2]]),
        ("x;y\n1.200;2\n", {"decimal": "."}, [[1.2, 2]]),
        ("x\n1,5\n2,5\n", {"separator": ";"}, [[1.5], [2.5]]),
        ("Sales\n1,2,4\n4,5,6\n", {"skip_rows": 1}, [[1, 2, 4], [4, 5, 6]]),
        (
            "x,y\n?,1\n***,2\nN.A.,3\n4,..\n",
            {},
            [[np.nan, 1], [np.nan, 2], [np.nan, 3], [4, np.nan]],
        ),
        ('x\n1\n""\n2\n', {}, [[1], [np.nan], [2]]),
        ("x\r\n\r\n1\r\n \r\n\r\n2\r\n3\r\n\r\n", {}, np.c_[[np.nan, 1, np.nan, np.nan, 2, 3]]),
        ("x\n\n1\n\n2\n\n", {}, [[1], [2]]),
        ("x y z\n1  3\n4 5 6\n", {}, [[1, np.nan, 3], [4, 5, 6]]),
        ("x;y\n48.137;1,5\n", {"decimal": ".,"}, [[48.137, 1.5]]),
        ("x;y\n980;1,5\n48.137;2\n", {}, [[980, 1.5], [48137, 2]]),
        ("x;y\n48.137;1.001,5\n", {}, [[48137, 1001.5]]),
        ("1,2,3\n4,5,6\n7,8,9\n", {}, [[1, 2, 3], [4, 5, 6], [7, 8, 9]]),
        ("n\n" + "".join(f"{2**i}\n" for i in range(12)), {}, np.c_[2 ** np.arange(12)]),
        ("n,x\nUp: Two,1\nHeat,2\nJaws: Four,\n", {}, [[1], [2], [np.nan]]),
        ("x,y\n1,2\n2,4\n3,6\n", {}, [[1, 2], [2, 4], [3, 6]]),
        ("n,x\nChad,\nPeru,1\nMali,2\nNew Zealand,\n", {}, [[np.nan], [1], [2], [np.nan]]),
        ("n,x\nPeru,1\nMali,2\nNew Zealand,\n", {}, [[1], [2], [np.nan]]),
        (",x\n2024-01-01,\n2024-01-02,1\n2024-01-03,2\n", {}, [[np.nan], [1], [2]]),
    ],
)
def test_numbers_as_people_write_them(content, options, values):
    np.testing.assert_array_equal(du.read(saved(content), **options), values)


@pytest.mark.filterwarnings("ignore:.*is read as Western European")
@pytest.mark.parametrize(
    ("town", "encoding", "is_named"),
    [("Zürich", "cp1252", False), ("東京", "utf-16", False), ("東京ポ", "cp932", True)],
)
def test_other_encodings_are_right_wherever_blocks_end(
    town, encoding, is_named, name, small_blocks, ids_of
):
    text = "town|x\r\n" + "".join(f"{town}|{i}\r\n" for i in range(2000))
    data = du.read(saved(text.encode(encoding), name), encoding=encoding if is_named else None)
    assert len(data.layout.parts) > 5
    assert ids_of(data) == {"town": [town] * 2000}
    np.testing.assert_array_equal(data.compute().ravel(), range(2000))


def test_a_guessed_code_page_is_said():
    with pytest.warns(UserWarning, match="cp1252.*--encoding"):
        du.read(saved("n,x\nJosé,1\n".encode("cp1252")))


def test_blank_rows_are_skipped_but_within_quotes_and_lines_keep_their_numbers(
    small_blocks, ids_of
):
    saved("Title\nn,x\n" + '"a\n,\n",1\n,\n' * 900 + "last,tbd\n")
    assert ids_of(du.read("a.csv", na_values="tbd"))["n"] == ["a\n,\n"] * 900 + ["last"]
    with pytest.raises(ValueError, match='line 3,603, column "x": "tbd"'):
        du.read("a.csv").compute()


def test_a_column_that_starts_empty_is_judged_by_what_comes_later():
    data = du.read(saved("x,late,note,never\n" + "1,,,\n" * 40_000 + "2,3,hello,\n"))
    assert (data.feature_names, data.compute()[-1].tolist()) == (["x", "late"], [2, 3])


def test_names_match_in_any_case_and_each_file_has_its_own_notation(ids_of):
    saved("Town,Unit Cost\na,1.5\n")
    saved("unit  cost ;TOWN\n2,5;b\n", "B.CSV")
    data = du.read(["a.csv", "B.CSV"], ids="town", columns="Unit Cost")
    assert (data.compute().tolist(), ids_of(data)) == ([[2.5], [1.5]], {"town": ["b", "a"]})


@pytest.mark.parametrize(
    ("first", "second", "values"),
    [
        ("n;x\na;1,5\n", "n,x\nb,1.125\n", [1.5, 1.125]),
        ("n;x\na;1.001,5\n", "n;x\nb;1.125\n", [1001.5, 1125]),
        ("n;x\na;1\n", "n;x\nb;2,5\n", [1, 2.5]),
        ("n;x\na;1\n", "n;x\nb;2.5\n", [1, 2.5]),
    ],
)
def test_a_decimal_mark_carries_over_only_to_files_of_its_kind(first, second, values):
    assert du.read([saved(first), saved(second, "b.csv")]).compute().ravel().tolist() == values


def test_names_that_differ_only_in_case_stay_apart():
    assert du.read(saved("t,T\n1,2\n"), columns=["T", "t"]).compute().tolist() == [[2, 1]]


@given(st.lists(st.text('a,"\n', max_size=6), min_size=1, max_size=30), st.data())
def test_a_certain_end_is_the_end_of_a_record(cells, data):
    records = ['1,"' + cell.replace('"', '""') + '"\n' for cell in cells]
    text, ends = "".join(records).encode(), np.cumsum([0, *map(len, records)])
    stop, dialect = data.draw(st.integers(0, len(text))), Dialect(",", b"\n")
    expected = ends[ends <= stop].max()
    assert dialect.last_end(text[:stop]) == expected
    for start in range(stop):
        assert dialect.certain_end(text[start:stop]) in (None, expected - start)


@pytest.mark.parametrize(
    "words",
    [["a", "\n", '"', ",", "\r\n", "1,2\n"], ["\n"], ["7,fake\n" * 50], [",", "\n"]],
    ids=["mixed", "breaks", "rows", "separators"],
)
def test_quoted_line_breaks_are_right_wherever_blocks_end(words, name, ids_of):
    draw, text = random.Random(0), io.StringIO()
    notes = [
        "x" * (len(words) > 2) + "".join(draw.choices(words, k=draw.randint(1, 9)))
        for _ in range(3000)
    ]
    csv.writer(text).writerows([("x", "note"), *enumerate(notes)])
    with settings.override(block_size=len(text.getvalue()) // 17):
        data = du.read(saved(text.getvalue(), name), ids="note")
    assert len(data.layout.parts) >= 10
    assert ids_of(data) == {"note": notes}
    np.testing.assert_array_equal(data.compute().ravel(), range(3000))


def test_stray_quotes_within_cells_open_nothing(name, small_blocks, ids_of):
    data = du.read(saved("n,x\n" + '5" pipe,1\n' * 2001, name))
    assert ids_of(data) == {"n": ['5" pipe'] * 2001}


def test_a_cell_past_the_limit_is_refused_and_not_misread():
    saved('x,n\n1,a\n2,a\n3,a\n4,a\n5,"' + "7,fake\n" * (LONGEST_CELL // 2) + '"\n')
    with pytest.raises(ValueError, match="line 6: a quote opens"):
        du.read("a.csv").compute()


def test_rows_longer_than_a_block(name, small_blocks):
    values = np.random.default_rng(0).normal(size=(5, 3000))
    np.savetxt(name, values, delimiter=",")
    np.testing.assert_array_equal(du.read(name), values)


@pytest.mark.parametrize(
    ("odd", "blank"), [('"b"', False), ('"b,""c"""', False), ('"b\n"', False), ("b", True)]
)
def test_thousands_of_columns_equal_pandas(odd, blank, ids_of):
    values = np.random.default_rng(0).poisson(2, (3, 2100)).astype(str)
    values[1, 7], values[2, 9] = "NA", ""
    rows = [",".join([name, *row]) for name, row in zip(["007", odd, "NA"], values, strict=True)]
    header = ",".join(["cell", *(f"g{i}" for i in range(2100))])
    saved("\r\n".join([header, *rows, "," * 2100 * blank]))
    table = pd.read_csv("a.csv", converters={"cell": str}, nrows=3).set_index("cell")
    data = du.read("a.csv", ids="cell", columns=table.columns[::-1])
    np.testing.assert_array_equal(data, table.iloc[:, ::-1])
    assert ids_of(data) == {"cell": list(table.index)}


@pytest.fixture
def bytes_read(monkeypatch):
    sizes, read = [], File.read
    monkeypatch.setattr(File, "read", lambda *a: (text := read(*a), sizes.append(len(text)))[0])
    return sizes


def test_gzip_is_decoded_in_linear_time_in_any_order(bytes_read):
    values = np.random.default_rng(0).normal(size=(40_000, 3))
    np.savetxt("a.csv.gz", values, delimiter=",")
    size = Path("a.csv.gz").stat().st_size
    with settings.override(block_size=50_000):
        loaders = du.read("a.csv.gz").layout.loaders()
    assert len(loaders) > 50
    assert sum(bytes_read) < size / 4
    bytes_read.clear()
    blocks = [load().values for load in reversed(loaders)]
    np.testing.assert_array_equal(np.vstack(blocks[::-1]), values)
    assert sum(bytes_read) <= 2 * size


def test_gzip_of_many_members(small_blocks):
    members = [b"x\n", *(b"%d\n" % i * 3 for i in range(2000))]
    Path("a.csv.gz").write_bytes(b"".join(map(gzip.compress, members)) + bytes(100))
    np.testing.assert_array_equal(du.read("a.csv.gz").compute().ravel(), np.repeat(range(2000), 3))


def test_gzip_that_outgrows_its_block_is_refused():
    saved(b"x\n" + b"0\n" * 10**6, "a.csv.gz")
    file = du.io.files.find_files("a.csv.gz", bool)[0]
    with pytest.raises(MemoryError, match="gunzip"):
        ranges.Inflater(file).inflate(0, file.size, most=10**6)


@pytest.mark.parametrize("damage", [lambda b: b[:-9], lambda b: b[:-6] + b"\1\2" + b[-4:]])
def test_damaged_gzip_is_named(damage):
    np.savetxt("a.csv.gz", np.random.default_rng(0).normal(size=(20_000, 2)), delimiter=",")
    Path("a.csv.gz").write_bytes(damage(Path("a.csv.gz").read_bytes()))
    with pytest.raises(ValueError, match=r"a\.csv\.gz is damaged"):
        du.read("a.csv.gz").compute()


@pytest.mark.parametrize(
    ("file", "separator"),
    [
        ("numeric/shuttle.csv.gz", ","),
        ("numeric/geonames_cities500.csv.gz", ","),
        ("numeric/old_faithful.csv", ","),
        ("csv/winequality-white.csv.gz", ";"),
        ("csv/life_expectancy.csv.gz", ","),
        ("csv/mpg.csv", ","),
        ("csv/GLB.Ts+dSST.csv", ","),
    ],
)
def test_public_files_equal_pandas(shared_data, file, separator):
    table = pd.read_csv(
        shared_data / file, sep=separator, skiprows=int("GLB" in file), na_values="***"
    )
    numbers = table.select_dtypes("number").dropna(axis=1, how="all")
    data = du.read(shared_data / file)
    assert data.feature_names == list(numbers.columns)
    np.testing.assert_allclose(data, numbers, rtol=1e-15)


def test_a_level_named_average_may_come_last(name):
    grades = saved("grade,x\nAverage,1\nGood,2\nAverage,3\n", name)
    assert du.read(grades).compute().tolist() == [[1], [2], [3]]


@pytest.mark.parametrize(
    ("content", "ids"),
    [
        ('"x" "y"\n"1" 1.5 2\n"2" -3 40\n', ["1", "2"]),
        ('"x","y"\n"7",1.5,2\n"3",-3,40\n', ["7", "3"]),
        ("x\ty\nTP53\t1.5\t2\nMYC\t-3\t40\n", ["TP53", "MYC"]),
        ('"x";"y"\n"a";1,5;2\n"b";-3;40\n', ["a", "b"]),
        ("   x  y\n1  1.5   2\n2   -3  40", ["1", "2"]),
        ("     x   y\n0  1.5   2\n1 -3.0  40", ["0", "1"]),
    ],
)
def test_a_header_with_no_cell_for_the_names_of_the_rows(content, ids, ids_of):
    data = du.read(saved(content))
    assert (data.feature_names, data.compute().tolist()) == (["x", "y"], [[1.5, 2], [-3, 40]])
    assert ids_of(data) == {"Unnamed: 0": ids}


@pytest.mark.parametrize("n_rows", [4, 3000])
@pytest.mark.parametrize(
    "footer",
    [
        ",{},{}\n",
        "All,{},{}\n\nSource: ACME, 2024\n",
        "Total,{},{}\nMean,1,2\n",
        "Source: ACME,,\n,,\n",
        "All figures are in thousands of euros,,\n",
        ",,\nProvisional,,",
    ],
)
def test_a_footer_is_an_error_with_its_line_until_it_is_skipped(footer, n_rows, name, small_blocks):
    values = np.random.default_rng(0).normal([5, 0], size=(n_rows, 2))
    table = pd.DataFrame(values.round(3), [f"shop {i}" for i in range(n_rows)], ["x", "y"])
    saved(table.to_csv() + footer.format(*values.sum(axis=0).round(3)), name)
    with pytest.raises(ValueError, match=r"line [\d,]+: .*--footer.*--no-footer"):
        du.read(name).compute()
    np.testing.assert_array_equal(du.read(name, footer=True), table)
    if "2024" not in footer:
        assert du.read(name, footer=False).n_rows > n_rows


def test_a_last_row_that_is_only_large_is_a_row(name, small_blocks):
    assert (
        du.read(saved("x,y\n" + "1,2\n" * 3000 + "2900,7000\n", name), footer=True).n_rows == 3001
    )


@pytest.mark.parametrize("words", [["tbd"], [f"to do {i}" for i in range(50)]], ids=len)
def test_numbers_after_a_start_of_words_are_no_dropped_column(words, name):
    start = "x,y\n" + "".join(f"1,{words[i % len(words)]}\n" for i in range(1500))
    later = "".join(f"2,{i}.5\n" for i in range(1 if len(words) == 1 else 9000))
    one = [saved(start + later, name)]
    several = [saved(start, "1.csv"), saved("x,y\n" + later, "2.csv")]
    for paths in one, several:
        with pytest.raises(ValueError, match=r'line [\d,]+, column "y": .*--na-values.*--exclude'):
            du.PCA(1).fit(du.read(paths, ids=()))
        assert du.read(paths, na_values=words).compute()[1500].tolist() == [2, 0.5]
        assert du.read(paths, exclude="y").compute().shape[1] == 1


def test_a_late_number_among_many_words_is_text():
    titles = "".join(f"1,book {i}\n" for i in range(1500))
    assert du.read(saved(f"x,title\n{titles}2,1984\n")).compute().shape == (1501, 1)


def test_codes_whose_first_leading_zero_comes_late_are_not_read_as_numbers(ids_of):
    saved("zip,x\n" + "".join(f"{code:05},1\n" for code in range(12_000, 9998, -1)))
    with pytest.raises(ValueError, match=r'line 2,003, column "zip": "09999".*--exclude zip'):
        du.read("a.csv").compute()
    assert ids_of(du.read("a.csv", exclude="zip"))["zip"][-1] == "09999"
    assert du.read("a.csv", columns="zip").compute()[-1] == 9999


def test_an_empty_line_in_one_column_is_a_gap_with_its_line(name, small_blocks):
    saved("x\n" + "1.5\n" * 3000 + "\n2\n", name)
    with pytest.raises(ValueError, match='line 3,002, column "x": the value is missing'):
        du.StandardScaler().fit(du.read(name))
