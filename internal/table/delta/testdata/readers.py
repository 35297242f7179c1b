"""Holds deltalake and polars to the rows that a table is meant to have.

    readers.py check TABLE...   compares each with TABLE.arrows, whole and filtered
    readers.py write TABLE      appends the ids 100 to 102, optimizes, deletes 100, checkpoints
"""

import sys

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from deltalake import DeltaTable, QueryBuilder, write_deltalake


def ids(table):
    return sorted(table["id"].to_pylist())


def same(name, got, want):
    assert sorted(got.column_names) == sorted(want.column_names), (name, got.column_names)
    rows = [sorted(t.to_pylist(), key=lambda row: row["id"]) for t in (got, want)]
    for field in want.schema:
        if name.endswith("polars") and pa.types.is_map(field.type):
            continue  # polars has no maps
        # repr, so that NaN equals itself
        values = [repr([row[field.name] for row in some]) for some in rows]
        assert values[0] == values[1], (name, field.name, *values)


def literal(value):
    kind = value.type
    if pa.types.is_string(kind):
        return "'" + value.as_py().replace("'", "''") + "'"
    text = value.cast(pa.string()).as_py()
    if pa.types.is_timestamp(kind):
        return f"arrow_cast('{text}', 'Timestamp(Microsecond, Some(\"UTC\"))')"
    if pa.types.is_decimal(kind):
        return f"arrow_cast('{value.as_py():f}', 'Decimal128({kind.precision}, {kind.scale})')"
    names = {"double": "DOUBLE", "float": "REAL", "date32[day]": "DATE", "bool": "BOOLEAN"}
    return f"CAST('{text}' AS {names.get(str(kind), 'BIGINT')})"


def filters(want):
    """Yields each filter for pyarrow, polars and SQL. A column's extremes are where bounds go wrong."""
    for field in want.schema:
        if pa.types.is_nested(field.type) or pa.types.is_binary(field.type):
            continue
        name = field.name
        yield pc.field(name).is_null(), pl.col(name).is_null(), f'"{name}" IS NULL'
        for value in pc.min_max(want[name]).values():
            if value.is_valid:
                series = pl.from_arrow(pa.array([value], field.type))
                yield pc.field(name) == value, pl.col(name) == pl.lit(series[0], series.dtype), f'"{name}" = {literal(value)}'


def check(path, turn, share=5):
    """SQL is slow, so successive tables take turns with its filters."""
    want = pa.ipc.open_stream(path + ".arrows").read_all()
    table = DeltaTable(path)
    dataset, lazy, sql = table.to_pyarrow_dataset(), pl.scan_delta(table), QueryBuilder().register("t", table)

    def query(text):
        return pa.table(sql.execute(text).read_all())

    same(path + " pyarrow", dataset.to_table(), want)
    same(path + " polars", lazy.collect().to_arrow(), want)
    same(path + " SQL", query("SELECT * FROM t"), want)
    wrong = []
    for i, (arrow, polars, text) in enumerate(filters(want)):
        got = {
            "pyarrow": ids(dataset.to_table(columns=["id"], filter=arrow)),
            "polars": ids(lazy.filter(polars).select("id").collect().to_arrow()),
        }
        if i % share == turn % share:
            got["SQL"] = ids(query(f"SELECT id FROM t WHERE {text}"))
        expected = ids(want.filter(arrow))
        if any(found != expected for found in got.values()):
            wrong.append((text, expected, got))
    assert not wrong, (path, wrong)
    assert table.history()[0]["operation"], path


def write(path):
    for i in range(100, 103):
        write_deltalake(path, pa.table({"id": [i], "p": ["a b"]}), mode="append", schema_mode="merge")
    table = DeltaTable(path)
    table.optimize.compact()
    table.delete("id = 100")
    table.create_checkpoint()
    assert ids(pl.read_delta(path).to_arrow()) == [0, 1, 101, 102]


if sys.argv[1] == "write":
    write(sys.argv[2])
else:
    for number, argument in enumerate(sys.argv[2:]):
        check(argument, number)
