"""Throwaway databases on loopback."""

import glob
import itertools
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import ibis
import pyarrow.parquet

_numbers = itertools.count()


def _new_name():
    return f"rows_{next(_numbers)}"


class DuckDB:
    name = "duckdb"

    def __init__(self):
        self.backend = ibis.duckdb.connect()

    def table(self, rows, name=None):
        name = name or _new_name()
        self.backend.con.from_arrow(rows).create(name)
        return self.backend.table(name)

    def sql(self, query):
        return self.backend.con.sql(query).to_arrow_table().to_pylist()


class Postgres:
    """Tables are loaded by their owner, and read by a role that may only SELECT."""

    name = "postgres"

    def __init__(self, owner, url):
        self.owner, self.url = owner, url
        self.backend = ibis.connect(url)

    def table(self, rows, name=None):
        name = name or _new_name()
        schema = ibis.Schema.from_pyarrow(rows.schema).to_sqlglot_column_defs("postgres")
        self.owner.execute(f"CREATE TABLE {name} ({', '.join(column.sql('postgres') for column in schema)})")
        with self.owner.cursor().copy(f"COPY {name} FROM STDIN") as copy:
            for row in zip(*(column.to_pylist() for column in rows.columns), strict=True):
                copy.write_row(row)
        self.owner.execute(f"GRANT SELECT ON {name} TO analyst; ANALYZE {name}")
        return self.backend.table(name)

    def sql(self, query):
        from psycopg.rows import dict_row

        return self.backend.con.cursor(row_factory=dict_row).execute(query).fetchall()


class Spark:
    name = "pyspark"

    def __init__(self, session, folder):
        self.session, self.folder = session, folder
        self.backend = ibis.pyspark.connect(session)

    def frame(self, rows):
        path = f"{self.folder}/{_new_name()}.parquet"
        pyarrow.parquet.write_table(rows, path)
        return self.session.read.parquet(path)

    def table(self, rows, name=None):
        name = name or _new_name()
        self.frame(rows).createTempView(name)
        return self.backend.table(name)

    def sql(self, query):
        return [row.asDict() for row in self.session.sql(query).collect()]


@contextmanager
def start_duckdb():
    yield DuckDB()


@contextmanager
def start_postgres(jit="off"):
    import psycopg

    programs = Path(shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"))).parent
    # The server refuses to run as root.
    user = "postgres" if os.geteuid() == 0 else None
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    password = secrets.token_hex(8)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(password)
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, check=True, user=user, cwd=folder, stdout=subprocess.DEVNULL)

        run(
            "initdb",
            "-U",
            "owner",
            "-A",
            "scram-sha-256",
            f"--pwfile={folder}/password",
            "-E",
            "UTF8",
            "--no-locale",
            "-N",
        )
        settings = f"-p {port} -c listen_addresses=127.0.0.1 -c unix_socket_directories='' -c fsync=off -c jit={jit}"
        run("pg_ctl", "-w", "-l", f"{folder}/log", "-o", settings, "start")
        try:
            address = f"{password}@127.0.0.1:{port}/postgres"
            with psycopg.connect(f"postgres://owner:{address}", autocommit=True) as owner:
                owner.execute(
                    f"CREATE ROLE analyst LOGIN PASSWORD '{password}'; REVOKE ALL ON DATABASE postgres FROM PUBLIC; "
                    "GRANT CONNECT ON DATABASE postgres TO analyst; REVOKE CREATE ON SCHEMA public FROM PUBLIC"
                )
                yield Postgres(owner, f"postgres://analyst:{address}")
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


@contextmanager
def start_spark(master="local[2]", **settings):
    from pyspark.sql import SparkSession

    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    with tempfile.TemporaryDirectory() as folder:
        defaults = {
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.driver.memory": "4g",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.sql.warehouse.dir": folder,
            # For tiny tables, compiling code and planning again after each stage cost more than they save.
            "spark.sql.shuffle.partitions": "1",
            "spark.sql.adaptive.enabled": "false",
            "spark.sql.codegen.wholeStage": "false",
        }
        session = SparkSession.builder.master(master).config(map=defaults | settings).getOrCreate()
        session.sparkContext.setLogLevel("ERROR")
        try:
            yield Spark(session, folder)
        finally:
            session.stop()


STARTERS = {"duckdb": start_duckdb, "postgres": start_postgres, "spark": start_spark}
