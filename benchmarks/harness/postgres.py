"""Real PostgreSQL and PgBouncer processes on loopback, for the benchmarks and the tests."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path

import psutil
import psycopg

from benchmarks.harness.processes import free_port, wait_for

USER = "bot"
PASSWORD = "bot-password-3e1f"
_ACCOUNT = {"user": "postgres", "group": "postgres"} if os.geteuid() == 0 else {}
_DEBIAN = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)


def find(program):
    """Debian keeps the server's programs off the PATH."""
    return shutil.which(program, path=os.pathsep.join([os.environ["PATH"], *_DEBIAN, "/usr/sbin"]))


class _Process:
    """It lives in a folder of its own, since neither program will run as root."""

    quitting = signal.SIGQUIT

    def __init__(self):
        self.port, self.folder = free_port(), Path(tempfile.mkdtemp(prefix="postgres-"))
        self.hand_over(self.folder)

    def hand_over(self, path):
        if _ACCOUNT:
            shutil.chown(path, **_ACCOUNT)

    def spawn(self, program, *arguments):
        with (self.folder / "log").open("a") as log:
            command = [find(program), *map(str, arguments)]
            return subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log, **_ACCOUNT)

    def url_of(self, database):
        return f"postgresql://{USER}:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def send_signal(self, number):
        """Signals the server, and then each of its own processes."""
        with suppress(psutil.NoSuchProcess):
            self.process.send_signal(signal.SIGSTOP)
            children = psutil.Process(self.process.pid).children()
            for process in (*children, self.process):
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(number)
            return children

    def stop(self):
        """Kills it as a power cut would."""
        if self.process.poll() is None:
            children = self.send_signal(signal.SIGKILL)
            self.process.wait()
            wait_for(lambda: not any(map(_is_alive, children)))

    def remove(self):
        """An orderly end gives its shared memory back."""
        if self.process.poll() is None:
            self.send_signal(signal.SIGCONT)
            self.process.send_signal(self.quitting)
            self.process.wait()
        shutil.rmtree(self.folder)


class PostgresServer(_Process):
    """Its `url` leads to a database that a plain user owns."""

    def __init__(self, *settings, standby_of=None, tls=None):
        super().__init__()
        self._data, self._databases = self.folder / "data", count()
        if standby_of:
            source = f"host=127.0.0.1 port={standby_of.port} user=postgres"
            copy = ["-d", source, "--write-recovery-conf", "--checkpoint=fast", "--no-sync"]
            assert self.spawn("pg_basebackup", "-D", self._data, *copy).wait() == 0
        else:
            options = ["-U", "postgres", "--no-sync", "--encoding=UTF8", "--locale=C"]
            assert self.spawn("initdb", "-D", self._data, *options).wait() == 0
        for file, name in zip(tls or (), ("server.crt", "server.key"), strict=False):
            self.hand_over(copied := shutil.copy(file, self._data / name))
            copied.chmod(0o600)
        (self._data / "pg_hba.conf").write_text(
            "host all,replication postgres 127.0.0.1/32 trust\n"
            f"{'hostssl' if tls else 'host'} all all 127.0.0.1/32 scram-sha-256\n"
        )
        own = [f"port={self.port}", "listen_addresses=127.0.0.1", "unix_socket_directories="]
        self._settings = [*own, *(["ssl=on"] if tls else []), *settings]
        self.start()
        if not standby_of:
            self.sql(f"CREATE ROLE {USER} LOGIN PASSWORD '{PASSWORD}'")
            self.url = self.new_database()

    def start(self):
        self.process = self.spawn("postgres", "-D", self._data, *(f"--{s}" for s in self._settings))
        wait_for(self._is_ready)

    def new_database(self):
        self.sql(f"CREATE DATABASE {(name := f'line{next(self._databases)}')} OWNER {USER}")
        return self.url_of(name)

    def sql(self, statement, database="postgres"):
        """Runs a statement as the superuser."""
        address = f"postgresql://postgres@127.0.0.1:{self.port}/{database}"
        with psycopg.connect(address, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def _is_ready(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        with suppress(psycopg.OperationalError):
            return self.sql("SELECT 1")


class PgBouncer(_Process):
    """It pools in transaction mode, on two connections to the server."""

    quitting = signal.SIGTERM

    def __init__(self, server):
        super().__init__()
        (self.folder / "users").write_text(f'"{USER}" "{PASSWORD}"\n')
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={server.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\n"
            "pool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
        )
        self.process = self.spawn("pgbouncer", "pgbouncer.ini")
        wait_for(lambda: "process up" in (self.folder / "log").read_text())


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
