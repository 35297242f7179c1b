"""Writes Parquet trees as other tools do, and compares them after a merge."""

import json
import os
import shutil
import struct
import sys
from decimal import Decimal
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

BEFORE, AFTER = Path("before"), Path("after")
ORDERS = {"millis": "at", "int96": "at", "types": "n", "pandas": "n", "liar": "n"}


def write(path: Path, table: Any, **options: Any) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(table), path, **options)
    return path


def hive() -> None:
    for partition in ["day=1/host=007", "day=2/host=007", "day=2/host=a%20b"]:
        for i in range(3):
            columns: dict[str, Any] = {"n": [9 - i, i]}
            if i == 1:
                columns["extra"] = ["x", "y"]
            path = write(BEFORE / "hive" / partition / f"part-{i}.snappy.parquet", columns)
            path.with_name(f".{path.name}.crc").write_bytes(b"crc")
            path.chmod(0o640)
            if partition.startswith("day=1"):
                os.utime(path, (1e9, 1e9))
    (BEFORE / "hive/_SUCCESS").touch()


def types(i: int) -> Any:
    """Has what DuckDB would change."""
    columns = {
        "n": pa.array([5 - i, i], pa.int8()),
        "half": pa.array([1.5, None], pa.float32()).cast(pa.float16()),
        "fixed": pa.array([b"abc", b"de\xff"], pa.binary(3)),
        "wide": pa.array([Decimal("1" * 45), Decimal(i)], pa.decimal256(50, 0)),
        "nanos": pa.array([1, i], pa.timestamp("ns", "Europe/Paris")),
        "clock": pa.array([1, i], pa.time32("ms")),
        "span": pa.array([1, i], pa.duration("s")),
        "full": [1.0, float("nan")],
        "a": [1, 2],
        "A": [3, 4],
        "pair": pa.array([[1, 2], [3, i]], pa.list_(pa.int32(), 2)),
        "large": pa.array(["x", ""], pa.large_string()),
    }
    fields = [pa.field(name, pa.array(c).type, metadata={"PARQUET:field_id": str(id)}) for id, (name, c) in enumerate(columns.items())]
    return pa.table(columns, pa.schema(fields, metadata={"owner": "team"}))


def geo(i: int) -> Any:
    column = {"encoding": "WKB", "geometry_types": ["Point"], "bbox": [i, i, i, i]}
    meta = {"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": column}}
    return pa.table({"geometry": [struct.pack("<BIdd", 1, 1, i, i)]}, metadata={"geo": json.dumps(meta)})


def make(corpus: str) -> None:
    hive()
    for i in range(3):
        name = f"{i}.parquet"
        write(BEFORE / "odd *?[n]'\"é" / f"{i} *?[0-9]'\"$é.parquet", {"n": [9 - i, i]})
        write(BEFORE / "millis" / name, {"at": pa.array([10**12 - i, None, -i], pa.timestamp("ms", "UTC")), "i": [i] * 3})
        nanos = pa.array([1_700_000_000_123_456_789 - i, -(10**17) + i, 10**18 + i], pa.timestamp("ns"))
        write(BEFORE / "int96" / name, {"at": nanos}, use_deprecated_int96_timestamps=True, store_schema=False)
        write(BEFORE / "types" / name, types(i))
        frame = pd.DataFrame({"n": [9 - i, i], "kind": pd.Categorical([f"k{i}", None]), "maybe": pd.array([i, None], "Int16")})
        write(BEFORE / "pandas" / name, pa.Table.from_pandas(frame))
        write(BEFORE / "geo" / name, geo(i))
        write(BEFORE / "liar" / name, {"n": [10 * i + 5, 10 * i]}, sorting_columns=[pq.SortingColumn(0)])
        write(BEFORE / "clash" / name, {"n": [2**53 + 1] if i < 2 else [0.5]})
        write(BEFORE / "contradiction/region=eu" / (name if i < 2 else "wrong.parquet"), {"region": ["eu", "eu" if i < 2 else "us"]})
    for source in Path(corpus).glob("*.parquet"):
        (BEFORE / "corpus" / source.stem).mkdir(parents=True)
        for copy in "ab":
            shutil.copyfile(source, BEFORE / "corpus" / source.stem / f"{copy}.parquet")
    shutil.copytree(BEFORE, AFTER)

    for data, marker in [("spark/p=1", "spark/_spark_metadata/0"), ("hudi/p=1", "hudi/.hoodie/hoodie.properties"), ("iceberg/data", "iceberg/metadata/v1.metadata.json")]:
        for name in "ab":
            write(Path("tracked", data, f"{name}.parquet"), {"n": [1]})
        Path("tracked", marker).parent.mkdir()
        Path("tracked", marker).write_text("{}")


def read(directory: Path) -> list[Any]:
    # Spark's sample has years that nanoseconds do not reach.
    unit = "us" if "from_spark" in directory.name else "ns"
    return [pq.ParquetFile(p, coerce_int96_timestamp_unit=unit).read() for p in sorted(directory.glob("*.parquet"))]


def rows(tables: list[Any]) -> list[str]:
    """As text, so that NaN equals NaN, and with times as numbers, so that all are in range."""
    found = []
    for table in tables:
        columns = {
            name: (c.cast(pa.int64()) if pa.types.is_timestamp(c.type) else c).to_pylist() for name, c in zip(table.column_names, table.columns)
        }
        found += [repr({name: c[i] for name, c in sorted(columns.items()) if c[i] is not None}) for i in range(table.num_rows)]
    return found


def fields(tables: list[Any]) -> set[str]:
    return {f"{f.name} {f.type} {f.nullable} {f.metadata}" for table in tables for f in table.schema}


def compare() -> None:
    directories = sorted({p.parent.relative_to(BEFORE) for p in BEFORE.rglob("*.parquet")})
    for directory in directories:
        before, after = read(BEFORE / directory), read(AFTER / directory)
        assert fields(before) == fields(after), (directory, fields(before) ^ fields(after))
        assert sorted(rows(before)) == sorted(rows(after)), directory
        if key := ORDERS.get(directory.name):
            assert after[0][key].equals(after[0][key].sort()), directory
        elif len(after) == 1:
            assert rows(before) == rows(after), directory
    assert {p.stat().st_mode & 0o777 for p in (AFTER / "hive").rglob("*.parquet")} == {0o640}
    assert pq.read_table(AFTER / "hive").num_rows == 18
    assert {pq.ParquetFile(p).schema.column(0).physical_type for p in (AFTER / "int96").iterdir()} == {"INT96"}
    assert read(AFTER / "types")[0].schema.metadata[b"owner"] == b"team"
    assert json.loads(read(AFTER / "geo")[0].schema.metadata[b"geo"])["columns"]["geometry"]["bbox"] == [0, 0, 2, 2]
    frame = pd.read_parquet(AFTER / "pandas")
    assert [str(t) for t in frame.dtypes] == ["int64", "category", "Int16"] and list(frame.index) == list(range(6))
    print(len(directories), "trees are the same")


def count_sorted(directory: str, key: str) -> None:
    column = pq.read_table(directory)[key]
    assert column.equals(column.sort())
    print(len(column))


if __name__ == "__main__":
    commands: dict[str, Any] = {"make": make, "compare": compare, "sorted": count_sorted}
    commands[sys.argv[1]](*sys.argv[2:])
