"""Writes Arrow to the server at a URL, and checks what comes back in each format."""

import io
import json
import sys
from datetime import UTC, date, datetime
from decimal import Decimal
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

ARROW = "application/vnd.apache.arrow.stream"


def post(path: str, body: bytes, headers: dict[str, str]) -> bytes:
    with build_opener(ProxyHandler({})).open(Request(sys.argv[1] + path, body, headers)) as reply:
        return bytes(reply.read())


def write(body: bytes) -> bytes:
    return post("/api/v1/ingest", body, {"X-P-Stream": "s", "Content-Type": ARROW})


def query(sql: str, accept: str) -> io.BytesIO:
    return io.BytesIO(post("/api/v1/query", json.dumps({"query": sql}).encode(), {"Accept": accept}))


table = pa.table({
    "n": [-(2**63), 0, 2**63 - 1],
    "u": pa.array([2**64 - 1, None, 0], pa.uint64()),
    "f": [0.1, None, float("inf")],
    "b": [True, None, False],
    "s": ['é, "x"\n', "plain", "z"],
    "large": pa.array(["a", None, ""], pa.large_string()),
    "view": pa.array(["longer than twelve bytes", None, "short"], pa.string_view()),
    "category": pa.array(["x", None, "x"]).dictionary_encode(),
    "raw": [b"\xff\x00", None, b""],
    "money": pa.array([Decimal("-1.25"), None, Decimal("999.99")], pa.decimal128(5, 2)),
    "day": [date(1969, 12, 31), None, date(2026, 1, 31)],
    "moment": pa.array([datetime(2026, 1, 31, 12, 0, 0, 123456, UTC), None, datetime(1900, 1, 1, tzinfo=UTC)]),
    "list": [[1, None], None, []],
    "struct": [{"a": {"b": ["x"]}}, None, {"a": None}],
    "map": pa.array([[("k", 1)], None, []], pa.map_(pa.string(), pa.int64())),
})  # fmt: skip

for compression, rows in ((None, 3), ("lz4", 2), ("zstd", 1)):
    sink = io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write_table(table, max_chunksize=rows)
    assert json.loads(write(sink.getvalue())) == {"rows": 3, "warnings": []}

as_file = io.BytesIO()
with pa.ipc.new_file(as_file, table.schema) as writer:
    writer.write_table(table)
for bad, cause in ((sink.getvalue()[:-20], b"cut short"), (as_file.getvalue(), b"stream format")):
    try:
        write(bad)
        sys.exit("a bad body was taken")
    except HTTPError as refusal:
        assert refusal.code == 400 and cause in refusal.read()

want = [row for row in table.to_pylist() for _ in range(3)]
everything = "SELECT * EXCLUDE (p_timestamp) FROM s ORDER BY n"
for got in pa.ipc.open_stream(query(everything, ARROW)).read_all(), pq.read_table(query(everything, "application/x-parquet")):
    assert got.to_pylist() == want, got.to_pylist()

flat, want = "SELECT DISTINCT n, b, s FROM s ORDER BY n", table.select(["n", "b", "s"]).to_pylist()
assert pyarrow.csv.read_csv(query(flat, "text/csv")).to_pylist() == want
assert [json.loads(line) for line in query(flat, "application/x-ndjson")] == want
