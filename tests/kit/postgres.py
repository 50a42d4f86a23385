"""A PostgreSQL server of the tests' own, which a drill can restart."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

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
