"""Runs ClickHouse in this process, as a shell in the sense of shell_test.go.

Arguments: the data directory and the configuration file.
"""
import sys

from chdb import session

clickhouse = session.Session(f"{sys.argv[1]}?config-file={sys.argv[2]}")
for line in sys.stdin:
    result = clickhouse.query(bytes.fromhex(line).decode(), "CSVWithNames")
    sys.stdout.buffer.write(result.bytes() + b"\0")
    sys.stdout.buffer.flush()
