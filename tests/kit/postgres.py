"""A PostgreSQL server of the tests' own, which a drill can restart, and a PgBouncer to stand before it."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from sqlalchemy import make_url

from kit.project import until
from seatrial.api.temporal.embedded import free_port


class Postgres:
    def __init__(self):
        found = shutil.which("pg_ctl") or max(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None)
        assert found, "PostgreSQL's server programs are not installed"
        self._program, self._folder, self._port = found, Path(tempfile.mkdtemp()), free_port()
        # The server refuses to run as root.
        self._user = "postgres" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(self._folder, self._user)
        self.url = f"postgresql+psycopg://seatrial@127.0.0.1:{self._port}/postgres"

    def __enter__(self):
        self._control("initdb", "-o", "-U seatrial -A trust -E UTF8 --no-locale --no-sync")
        self.start()
        return self

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self._folder)

    def start(self):
        self._control("start", "-l", self._folder / "log", "-o", f"-p {self._port} -h 127.0.0.1 -k {self._folder}")

    def crash(self):
        self._control("stop", "-m", "immediate")

    @property
    def programs(self):
        """The folder of `pg_dump` and the others that go with this server."""
        return Path(self._program).resolve().parent

    def _control(self, *args):
        command = [self._program, "-D", self._folder / "data", *args]
        subprocess.run(command, user=self._user, cwd=self._folder, check=True, stdout=subprocess.DEVNULL)


class PgBouncer:
    """Pools by transaction. It takes its server connections in turn, so that whatever relies on a session fails."""

    def __init__(self, url):
        self._server, self._folder, self._port = make_url(url), Path(tempfile.mkdtemp()), free_port()
        self.url = self._server.set(port=self._port).render_as_string(hide_password=False)

    def __enter__(self):
        program = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
        assert program, "PgBouncer is not installed"
        (self._folder / "users").write_text(f'"{self._server.username}" ""\n')
        settings = [
            "[databases]",
            f"* = host={self._server.host} port={self._server.port}",
            "[pgbouncer]",
            "listen_addr = 127.0.0.1",
            f"listen_port = {self._port}",
            "unix_socket_dir =",
            "auth_type = trust",
            "auth_file = users",
            "pool_mode = transaction",
            "server_round_robin = 1",
        ]
        (self._folder / "pgbouncer.ini").write_text("\n".join(settings) + "\n")
        # It refuses to run as root too.
        user = "postgres" if os.geteuid() == 0 else None
        if user:
            shutil.chown(self._folder, user)
        self._process = subprocess.Popen([program, "-q", "pgbouncer.ini"], user=user, cwd=self._folder)
        until(self._listens)
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._folder)

    def _listens(self):
        assert self._process.poll() is None, "PgBouncer did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port)) == 0
