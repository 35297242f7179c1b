"""Prints the one file of a stream: its directory, its declared orders, its rows and their sums."""

import json
import sys
from pathlib import Path
from urllib.parse import unquote

import duckdb
import polars as pl
import pyarrow.parquet as pq
from deltalake import DeltaTable

table = DeltaTable(sys.argv[1])
(uri,) = table.file_uris()
path = Path(unquote(uri.removeprefix("file://")))
print(path.parent.relative_to(sys.argv[1]))

footer = pq.read_metadata(path)
keys = footer.row_group(0).sorting_columns
print("footer", *(footer.schema.column(k.column_index).path for k in keys if not k.descending))
keys = json.loads((path.parent / "manifest.json").read_text())["sort_order"]
print("manifest", *(k["column"] for k in keys if not k["descending"]))

for row in table.to_pyarrow_table().to_pylist():
    print(row["n"], row["kubernetes"]["labels"]["app.kubernetes.io/name"], row["kubernetes_namespace_name"])

logs = table.to_pyarrow_dataset()
print("polars", pl.scan_delta(sys.argv[1]).collect()["n"].sum())
print("duckdb", duckdb.sql("SELECT sum(n) FROM logs").fetchall()[0][0])
