"""Holds each Delta table in a directory against the rows in the Parquet file beside it."""

import pathlib
import sys

import polars as pl
from deltalake import DeltaTable
from polars.testing import assert_frame_equal

steps = sorted(pathlib.Path(sys.argv[1]).glob("*.parquet"))
for step in steps:
    table = str(step.with_suffix(""))
    want = pl.read_parquet(step).with_columns(pl.col("u").cast(pl.Decimal(20, 0)))
    some = want.filter((pl.col("n") > 4) & (pl.col("k") == "a b"))
    filters = [("n", ">", 4), ("k", "=", "a b")]
    for got, expected in [
        (pl.read_delta(table), want),
        (pl.from_arrow(DeltaTable(table).to_pyarrow_table()), want),
        (pl.scan_delta(table).filter((pl.col("n") > 4) & (pl.col("k") == "a b")).collect(), some),
        (pl.from_arrow(DeltaTable(table).to_pyarrow_table(filters=filters)), some),
    ]:
        assert_frame_equal(got.sort("n"), expected.sort("n"), check_column_order=False)
print(len(steps))
