"""Prints how many ids, and how many distinct ones, deltalake finds in a table on S3."""

import sys

from deltalake import DeltaTable

location, endpoint = sys.argv[1:]
table = DeltaTable(location, storage_options={"AWS_ENDPOINT_URL": endpoint, "AWS_ALLOW_HTTP": "true"})
ids = table.to_pyarrow_table(columns=["id"])["id"].to_pylist()
print(f"{len(ids)},{len(set(ids))}")
