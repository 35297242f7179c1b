"""Times pyarrow writing the rows of a Parquet file: SOURCE DIRECTORY CALLS.

Prints the median seconds of a call, and the size of one file.
"""

import os
import statistics
import sys
import time

import pyarrow.parquet as pq


def main(source: str, directory: str, calls: int) -> None:
    table = pq.read_table(source).combine_chunks()
    times: list[float] = []
    for call in range(calls + 1):
        start = time.perf_counter()
        with open(os.path.join(directory, f"{call}.parquet"), "wb") as f:
            pq.write_table(
                table,
                f,
                compression="zstd",
                compression_level=1,
                use_dictionary=["host", "region", "status", "path"],
                column_encoding={"ts": "DELTA_BINARY_PACKED"},
            )
            f.flush()
            os.fsync(f.fileno())
        times.append(time.perf_counter() - start)
    size = os.path.getsize(os.path.join(directory, "0.parquet"))
    print(statistics.median(times[1:]), size)  # The first call warms up.


main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
