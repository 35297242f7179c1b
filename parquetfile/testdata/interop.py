"""Makes files with other tools, and checks with them what Go wrote."""

import json
import os
import sys
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

NOON = datetime.fromisoformat("2026-01-31 12:00")  # No zone, as most tools write.
ORDERS = {
    "id": (pa.int64(), [1, 2]),
    "name": (pa.string(), ["a", None]),
    "at": (pa.timestamp("us"), [NOON, datetime.fromisoformat("1969-12-31 23:59:59.999")]),
    "tags": (pa.list_(pa.string()), [["x", "y"], []]),
    "ship": (pa.struct({"line1": pa.string(), "line2": pa.string()}), [{"line1": "l", "line2": None}, None]),
    "price": (pa.decimal128(10, 2), [Decimal("-1.50"), Decimal("0.01")]),
    "day": (pa.date32(), [NOON.date(), date(1970, 1, 1)]),
    "small": (pa.uint8(), [255, 0]),
}
orders = pa.table({name: pa.array(values, kind) for name, (kind, values) in ORDERS.items()})


def same(got, want, what):
    assert got == want, f"{what}:\n got {got}\nwant {want}"


def make():
    pq.write_table(orders, "pyarrow.parquet", write_page_index=True, use_compliant_nested_type=False)
    pq.write_table(orders, "millis.parquet", coerce_timestamps="ms", version="1.0", store_schema=False)
    pq.write_table(orders, "int96.parquet", flavor="spark")
    duckdb.from_arrow(orders).write_parquet("duckdb.parquet")
    pl.from_arrow(orders).write_parquet("polars.parquet")
    frame = pd.DataFrame({"kind": pd.Categorical(["a", "b"]), "nothing": [None, None]})
    frame.to_parquet("pandas.parquet")
    pq.write_table(pa.table({"v": pa.array([[1, 2]], pa.list_(pa.float32(), 2))}), "vectors.parquet")
    pl.DataFrame({"v": pl.Series(["a"], dtype=pl.Enum(["a", "é;b", "c"]))}).write_parquet("enum.parquet")
    geo = {"version": "1.0.0", "primary_column": "v", "columns": {"v": {"encoding": "WKB", "bbox": [0, 0, 1, 1]}}}
    pq.write_table(pa.table({"v": [b"0"]}, metadata={"geo": json.dumps(geo)}), "geo.parquet")


def everywhere(name, want):
    path = f"{name}.parquet"
    same(pq.read_table(path).to_pylist(), want, f"pyarrow on {name}")
    same(duckdb.read_parquet(path).to_arrow_table().to_pylist(), want, f"DuckDB on {name}")
    same(pl.read_parquet(path).height, len(want), f"polars on {name}")


def check():
    for tool in ["pyarrow", "millis", "int96", "duckdb", "polars"]:
        everywhere(tool, orders.to_pylist() * 2)
        same(pl.read_parquet(f"{tool}.parquet").to_dicts(), orders.to_pylist() * 2, f"polars on {tool}")
    frame = pd.read_parquet("pandas.parquet")
    same(list(frame["kind"]), ["a", "b"] + [chr(256 + i) for i in range(300)], "categories")
    same(pq.read_schema("pandas.parquet").pandas_metadata["index_columns"][0]["stop"], 302, "range index")
    same(pq.read_table("vectors.parquet")["v"].to_pylist(), [[1, 2], [3, 4]], "vectors")
    same(pl.read_parquet("enum.parquet")["v"].to_list(), ["a", "c", "é;b"], "enum")
    for metadata in [pq.read_metadata("geo.parquet").metadata, pq.read_schema("geo.parquet").metadata]:
        assert b"WKB" in metadata[b"geo"] and b"bbox" not in metadata[b"geo"], metadata
    check_scalars()
    check_nested()


def check_scalars():
    table = pq.read_table("scalars.parquet")
    want = {
        "B": (pa.bool_(), True),
        "I8": (pa.int8(), -(2**7)),
        "I16": (pa.int16(), -(2**15)),
        "I32": (pa.int32(), -(2**31)),
        "I64": (pa.int64(), -(2**63)),
        "I": (pa.int64(), -1),
        "U8": (pa.uint8(), 2**8 - 1),
        "U16": (pa.uint16(), 2**16 - 1),
        "U32": (pa.uint32(), 2**32 - 1),
        "U64": (pa.uint64(), 2**64 - 1),
        "F32": (pa.float32(), 1.5),
        "F64": (pa.float64(), float("-inf")),
        "S": (pa.string(), "é\0"),
        "Raw": (pa.binary(), b"\xff"),
        "Fixed": (pa.binary(3), b"\1\2\3"),
        "At": (pa.timestamp("us", "UTC"), NOON.replace(microsecond=1, tzinfo=UTC)),
        "Millis": (pa.timestamp("ms"), NOON.replace(microsecond=1000)),
        "Nanos": (pa.timestamp("ns", "UTC"), datetime(1970, 1, 1, microsecond=1, tzinfo=UTC)),
        "Day": (pa.date32(), NOON.date()),
        "Clock": (pa.time32("ms"), time(0, 0, 1, 500000)),
        "Price": (pa.decimal128(9, 2), Decimal("-123.45")),
        "Wide": (pa.decimal128(30, 3), Decimal(-(2**63)).scaleb(-3)),
        "ID": (pa.uuid(), UUID(int=1)),
        "Doc": (pa.json_(), '{"a":1}'),
        "Note": (pa.string(), "n"),
    }
    same({f.name: (f.type, table[f.name][0].as_py()) for f in table.schema}, want, "scalars")
    same(table["Raw"].to_pylist(), [b"\xff", b"", None], "empty and null bytes")
    for name, (_, value) in want.items():  # Wrong bounds would skip the row group.
        if name not in ["ID", "Doc"]:
            found = pq.read_table("scalars.parquet", filters=[(name, "=", table[name][0])])
            same(found[name][0].as_py(), value, f"filter on {name}")


def check_nested():
    def pet(name, toys):
        return {"name": name, "toys": toys}

    blank = {"line1": "", "line2": None}
    nulls = {"home": blank, "work": None, "grid": None, "pets": None, "attrs": None, "blobs": None}
    full = {
        "home": {"line1": "a", "line2": "b"},
        "work": blank,
        "grid": [[1, None], None, []],
        "pets": [pet("rex", ["x", "y"]), None, pet("tom", []), pet("", None)],
        "attrs": [("e", []), ("k", [(1, pet("p", None)), (2, None)]), ("n", None)],
        "blobs": [(False, None), (True, b"")],
    }
    everywhere("nested", [full, nulls | {"grid": [], "pets": [], "attrs": []}, nulls])
    everywhere("empty", [])
    same(pq.ParquetFile("nested.parquet").schema.column(4).path, "grid.list.element.list.element", "list form")
    first = {
        "xs": [1, 2, 3],
        "address": {"line1": "a", "line2": None},
        "pets": [pet("rex", ["x", "y"]), pet("tom", [])],
        "a.b": [("k", NOON.replace(tzinfo=UTC))],
    }
    everywhere("people", [first, {"xs": [4, 5], "address": None, "pets": None, "a.b": []}])


def corpus(folder):
    for source in Path(folder).iterdir():
        want = pq.read_table(source)
        for way in ["appended", "spliced"]:
            got = pq.read_table(f"{way}-{source.name}")
            same(got.schema, want.schema, f"{way} {source.name}")
            same(repr(got.to_pylist()), repr(want.to_pylist() * 2), f"{way} {source.name}")  # NaN equals itself as text.


if __name__ == "__main__":
    command, folder, *rest = sys.argv[1:]
    os.chdir(folder)
    {"make": make, "check": check, "corpus": corpus}[command](*rest)
