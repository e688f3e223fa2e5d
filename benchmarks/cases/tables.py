"""Tables on disk: PCA against pyarrow's read and PCA in memory, and writing labels with ids."""

import atexit
import shutil
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

import dunsup as du
from benchmarks.data import blobs
from benchmarks.harness import Contest, case
from dunsup.engine import Block, Dataset, Schema, cutting

COLUMNS, LABELS = 32, 50_000_000


@cache
def folder() -> Path:
    path = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, path)
    return path


def table_of(rows):
    return pa.table({f"x{index}": column for index, column in enumerate(rows.T)})


def rows_of(table):
    """The quickest way that pyarrow has from a table to rows."""
    rows, first = np.empty(table.shape, table.schema.types[0].to_pandas_dtype()), 0
    for batch in table.to_batches(2048):
        rows[first : first + len(batch)] = batch.to_tensor()
        first += len(batch)
    return rows


def csv_file():
    pyarrow.csv.write_csv(table_of(blobs(3_000_000, COLUMNS, 64)), path := folder() / "rows.csv")
    return path, lambda: rows_of(pyarrow.csv.read_csv(path))


def parquet_file():
    """As pyarrow writes it by default, in row groups of a million rows."""
    pq.write_table(table_of(blobs(7_000_000, COLUMNS, 64)), path := folder() / "rows.parquet")
    return path, lambda: rows_of(pq.read_table(path))


def embeddings_file():
    rows = blobs(650_000, 384, 64)
    lists = pa.ListArray.from_arrays(np.arange(0, rows.size + 1, 384), rows.ravel())
    pq.write_table(
        pa.table({"vector": lists}), path := folder() / "v.parquet", row_group_size=50_000
    )

    def read():
        chunks = pq.read_table(path)["vector"].chunks
        return np.concatenate([chunk.flatten() for chunk in chunks]).reshape(-1, 384)

    return path, read


def pca(make_file):
    path, read = make_file()
    contenders = {
        "dunsup": lambda: du.PCA(10).fit(du.read(path)),
        "pyarrow, then dunsup": lambda: du.PCA(10).fit(read()),
    }
    return Contest(contenders, lambda model: 1 - model.explained_variance_ratio_.sum(), 1e-6)


def labels(as_text):
    """Both start from the same labels and ids in memory."""
    random, path = np.random.default_rng(0), folder() / "labels.parquet"
    keys = pa.array(random.permutation(LABELS))
    ids = pa.table({"id": keys.cast(pa.string()) if as_text else keys})
    values = random.integers(64, size=LABELS, dtype=np.int32)
    step = cutting.block_rows(LABELS, 36)
    blocks = [Block(values[i : i + step], ids=ids[i : i + step]) for i in range(0, LABELS, step)]
    data = Dataset.from_loaders(
        [block._replace for block in blocks],
        Schema((), values.dtype, ("label",), ids=ids.schema),
        block_rows=step,
        block_bytes=36 * step,
    )
    table = ids.append_column("label", pa.array(values))
    contenders = {
        "dunsup": lambda: du.write(data, path, overwrite=True),
        "pyarrow": lambda: pq.write_table(table, path),
    }
    return Contest(contenders)


case("1GB-csv-pca", partial(pca, csv_file))
case("1GB-parquet-pca", partial(pca, parquet_file))
case("1GB-embeddings-pca", partial(pca, embeddings_file))
case("50M-labels-with-integer-ids", partial(labels, as_text=False))
case("50M-labels-with-text-ids", partial(labels, as_text=True))
