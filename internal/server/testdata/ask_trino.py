"""Starts Trino on loopback, runs statements, and prints the last one's rows.

Arguments: a conda prefix with trino-server and Java, an S3 endpoint, and the
statements, each ending in a semicolon and a newline. The catalog is called lake.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path
from typing import Any

opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(url: str, body: str | None = None) -> Any:
    request = urllib.request.Request(url, body.encode() if body else None, {"X-Trino-User": "silt"})
    with opener.open(request, timeout=60) as reply:
        return json.load(reply)


def run(url: str, sql: str) -> list[list[Any]]:
    page = fetch(url + "/v1/statement", sql)
    rows = page.get("data", [])
    while "nextUri" in page:
        page = fetch(page["nextUri"])
        rows += page.get("data", [])
    if "error" in page:
        raise RuntimeError(f"{sql}: {page['error']['message']}")
    return list(rows)


def configure(home: Path, server: Path, endpoint: str) -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    for name in "plugin", "catalog", "metastore":
        (home / name).mkdir()
    (home / "plugin/delta-lake").symlink_to(server / "plugin/delta-lake")
    (home / "config.properties").write_text(f"""
node.environment=test
node.bind-ip=127.0.0.1
node.internal-address=127.0.0.1
http-server.http.port={port}
http-server.log.enabled=false
discovery.uri=http://127.0.0.1:{port}
plugin.dir={home}/plugin
catalog.config-dir={home}/catalog
""")
    (home / "catalog/lake.properties").write_text(f"""
connector.name=delta_lake
delta.register-table-procedure.enabled=true
hive.metastore=file
hive.metastore.catalog.dir=file://{home}/metastore
hive.s3.endpoint={endpoint}
hive.s3.path-style-access=true
hive.s3.region={os.environ["AWS_REGION"]}
hive.s3.aws-access-key={os.environ["AWS_ACCESS_KEY_ID"]}
hive.s3.aws-secret-key={os.environ["AWS_SECRET_ACCESS_KEY"]}
""")
    return f"http://127.0.0.1:{port}"


def await_start(url: str, trino: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + 300
    while trino.poll() is None and time.monotonic() < deadline:
        try:
            if not fetch(url + "/v1/info")["starting"]:
                return
        except (OSError, ValueError):
            pass
        time.sleep(1)
    raise RuntimeError("Trino did not start")


def main(prefix: str, endpoint: str, statements: str) -> None:
    server = Path(prefix, "opt/trino-server")
    with tempfile.TemporaryDirectory() as home:
        url = configure(Path(home), server, endpoint)
        java = [f"{prefix}/bin/java", "-Xmx1G", "-XX:TieredStopAtLevel=1", "-Duser.timezone=UTC", "-Dconfig=config.properties"]
        trino = subprocess.Popen([*java, "-cp", f"{server}/lib/*", "io.trino.server.TrinoServer"], cwd=home, stdout=sys.stderr)
        try:
            await_start(url, trino)
            results = [run(url, sql) for sql in statements.split(";\n") if sql]
        finally:
            trino.kill()
            trino.wait()
    for row in results[-1]:
        print(*row, sep=",")


main(*sys.argv[1:])
