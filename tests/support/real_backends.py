"""Real PostgreSQL and Redis servers, on loopback ports and with temporary data directories.

`python -m tests.support.real_backends COMMAND...` starts both, and runs COMMAND with their URLs in the
environment variables that the tests read.
"""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.waiting import TIMEOUT_SECONDS, reserve_port, wait_until

POSTGRESQL_URL_VARIABLE, REDIS_URL_VARIABLE = "TESTS_POSTGRESQL_URL", "TESTS_REDIS_URL"
PASSWORD = "quince-4410-not-a-real-password"


def find_program(name):
    debian_directories = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    executable_path = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *debian_directories]))
    assert executable_path, f"{name} is missing. `scripts/test --postgresql` installs it."
    return executable_path


def execute_sql(url, statement):
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


class _Server:
    def __init__(self):
        self.port = reserve_port()
        self.directory = Path(tempfile.mkdtemp(prefix="superchat-store-"))
        self._process = None
        self._user_options = {"cwd": self.directory, "stdin": subprocess.DEVNULL}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            shutil.chown(self.directory, "nobody")
            self._user_options["user"] = "nobody"

    def __enter__(self):
        return self.start()

    def __exit__(self, *exc_info):
        self.stop()
        shutil.rmtree(self.directory)

    def start(self):
        with (log := self.directory / "log").open("a") as output:
            self._process = subprocess.Popen(
                self.build_command(), stdout=output, stderr=output, **self._user_options
            )

        def has_started():
            assert self._process.poll() is None, log.read_text()
            return self.is_ready()

        wait_until(has_started, seconds=60)
        return self

    def stop(self, signal_number=signal.SIGINT):
        self._process.send_signal(signal_number)
        self._process.wait(TIMEOUT_SECONDS)


class Postgresql(_Server):
    crash_signal = signal.SIGQUIT  # Immediate shutdown: the next start runs crash recovery.

    def __init__(self, durable=False):
        """`durable` enables fsync. Tests do not need it: a process crash does not lose the OS page cache."""
        super().__init__()
        self._fsync = f"--fsync={durable}"
        (self.directory / "password").write_text(PASSWORD)
        options = ["--username=chat", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8"]
        command = [find_program("initdb"), "data", "--no-sync", "--no-locale", *options]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **self._user_options)

    @property
    def url(self):
        """The server URL, without a database name."""
        return f"postgresql://chat:{PASSWORD}@127.0.0.1:{self.port}"

    def build_command(self):
        options = ["--listen_addresses=127.0.0.1", "--unix_socket_directories=", self._fsync]
        return [
            find_program("postgres"),
            "-D",
            "data",
            f"--port={self.port}",
            "--max_connections=300",
            *options,
        ]

    def is_ready(self):
        command = [
            find_program("pg_isready"),
            "-q",
            "-h",
            "127.0.0.1",
            "-p",
            str(self.port),
            "-d",
            "postgres",
        ]
        return not subprocess.run(command).returncode


class Redis(_Server):
    crash_signal = signal.SIGKILL

    @property
    def url(self):
        return f"redis://:{PASSWORD}@127.0.0.1:{self.port}/0"

    def build_command(self):
        options = ["--bind", "127.0.0.1", "--save", "", "--requirepass", PASSWORD]
        return [find_program("redis-server"), "--port", str(self.port), *options]

    def is_ready(self):
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", self.port))


if __name__ == "__main__":
    with Postgresql() as postgresql, Redis() as redis:
        status = subprocess.call(
            sys.argv[1:],
            env=os.environ | {POSTGRESQL_URL_VARIABLE: postgresql.url, REDIS_URL_VARIABLE: redis.url},
        )
    sys.exit(status)
