"""A PostgreSQL server of one's own, on loopback."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from commands import free_port

INITDB = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
USER, PASSWORD = "operator7", "correct-horse"


class Postgres:
    def __init__(self, folder):
        self._folder, self._port = folder, free_port()
        self._owner = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        self.address = f"postgresql://127.0.0.1:{self._port}/postgres"
        self.url = self.address.replace("//", f"//{USER}:{PASSWORD}@")
        (folder / "password").write_text(PASSWORD)
        if self._owner:
            shutil.chown(folder, self._owner)
        self._run("initdb", "data", "--no-sync", "-U", USER, "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8")

    def _run(self, program, *arguments):
        command = [Path(INITDB).resolve().with_name(program), *arguments]
        subprocess.run(command, cwd=self._folder, user=self._owner, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-h 127.0.0.1 -p {self._port} -k '' -c timezone=Europe/Berlin"
        self._run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "-D", "data", "-m", "fast")


@contextmanager
def running_postgres():
    with tempfile.TemporaryDirectory(prefix="livegp-postgres-") as folder:
        server = Postgres(Path(folder))
        server.start()
        try:
            yield server
        finally:
            server.stop()
