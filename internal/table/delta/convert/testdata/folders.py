"""Makes folder tables as other programs write them, and checks them once converted."""

import datetime as dt
import sys
from decimal import Decimal
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable

NOON = dt.datetime(2026, 1, 31, 12, 0, 0, 123000, tzinfo=dt.UTC)


def write(path, columns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)


def make(root):
    write(root / "types/a.parquet", {"id": [0], "s": ["plain"]})
    write(
        root / "types/b.parquet",
        {
            "id": [1],
            "S": pa.array(["other case"]).dictionary_encode(),
            "u8": pa.array([255], pa.uint8()),
            "u32": pa.array([2**32 - 1], pa.uint32()),
            "u64": pa.array([[2**64 - 1, None]], pa.large_list(pa.uint64())),
            "half": pa.array([1.5], pa.float32()).cast(pa.float16()),
            "fixed": pa.array([b"ab"], pa.binary(2)),
            "ms": pa.array([{"at": NOON}], pa.struct([("at", pa.timestamp("ms", "UTC"))])),
            "ns": pa.array([NOON.replace(tzinfo=None)], pa.timestamp("ns")),
            "map": pa.array([[("k", 65535)]], pa.map_(pa.string(), pa.uint16())),
            "none": pa.nulls(1),
        },
    )
    write(root / "types/c.parquet", {"id": [2], "old": [NOON]}, use_deprecated_int96_timestamps=True)

    write(root / "hive/year=2025/host=a%20b/a.parquet", {"id": [0]})
    write(root / "hive/year=2026/host=__HIVE_DEFAULT_PARTITION__/a.parquet", {"id": [1]})
    write(root / "hive/year=2026/host=c/a.parquet", {"id": [2], "host": ["c"]})
    write(root / "hive/year=2026/host=007/a.parquet", {"id": [3, 4], "host": ["x", "y"]})
    write(root / "hive/loose.parquet", {"id": [5]})

    write(root / "nanos/a.parquet", {"t": pa.array([1001], pa.timestamp("ns", "UTC"))})
    far = pa.array([dt.datetime(9999, 1, 1, tzinfo=dt.UTC)], pa.timestamp("us", "UTC"))
    write(root / "far/a.parquet", {"t": far, "n": pa.array([1], pa.uint8())}, use_deprecated_int96_timestamps=True)
    write(root / "fine/a.parquet", {"t": pa.array([1001], pa.timestamp("ns"))}, use_deprecated_int96_timestamps=True)
    write(root / "clock/a.parquet", {"t": [dt.time(12)]})
    write(root / "clash/a.parquet", {"t": [1]})
    write(root / "clash/b.parquet", {"t": ["x"]})


def expect(path, want):
    for rows in (DeltaTable(path).to_pyarrow_table(), pl.read_delta(str(path)).to_arrow()):
        rows = sorted(rows.to_pylist(maps_as_pydicts="strict"), key=lambda row: row["id"])
        rows = [{k: v for k, v in row.items() if v is not None} for row in rows]
        for row in rows:
            if isinstance(row.get("map"), list):  # polars has no maps
                row["map"] = {entry["key"]: entry["value"] for entry in row["map"]}
        assert rows == want, (path, rows)


def check(root):
    awkward = {
        "id": 1,
        "s": "other case",
        "u8": 255,
        "u32": 2**32 - 1,
        "u64": [Decimal(2**64 - 1), None],
        "half": 1.5,
        "fixed": b"ab",
        "ms": {"at": NOON},
        "ns": NOON.replace(tzinfo=None),
        "map": {"k": 65535},
    }
    expect(root / "types", [{"id": 0, "s": "plain"}, awkward, {"id": 2, "old": NOON}])
    assert "none" in [f.name for f in DeltaTable(root / "types").schema().fields]
    hive = [{"year": 2025, "host": "a b"}, {"year": 2026}] + [{"year": 2026, "host": h} for h in "cxy"] + [{}]
    expect(root / "hive", [{"id": i, **row} for i, row in enumerate(hive)])


{"make": make, "check": check}[sys.argv[1]](Path(sys.argv[2]))
