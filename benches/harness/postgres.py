"""A scratch PostgreSQL server on loopback, with its default settings for durability."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path
from typing import Literal, Self

USER = "threadmend"


def programs() -> Path:
    """Debian keeps them off the path."""
    on_path = shutil.which("initdb")
    found = [Path(on_path)] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not found:
        raise FileNotFoundError("initdb was not found; install PostgreSQL")
    return found[-1].resolve().parent


class Postgres:
    def __enter__(self) -> Self:
        self._programs, self._numbers = programs(), itertools.count(1)
        self._folder = Path(tempfile.mkdtemp(prefix="threadmend-postgres-"))
        # It refuses to run as root.
        self._owner = "nobody" if os.geteuid() == 0 else None
        if self._owner:
            shutil.chown(self._folder, self._owner)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        self._run("initdb", f"--username={USER}", "--auth=trust", "--encoding=UTF8", "--no-sync")
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if (self._folder / "postmaster.pid").exists():
            self.stop("immediate")
        shutil.rmtree(self._folder)

    def start(self) -> None:
        options = f"-h 127.0.0.1 -p {self._port} -k ''"
        self._run("pg_ctl", "start", f"--options={options}", f"--log={self._folder}/server.log")

    def stop(self, mode: Literal["fast", "immediate"]) -> None:
        """`immediate` is a crash: the next start recovers from the log."""
        self._run("pg_ctl", "stop", f"--mode={mode}")

    def new_database(self) -> str:
        """Gives its URL."""
        name = f"store{next(self._numbers)}"
        self._run(
            "createdb", "--host=127.0.0.1", f"--port={self._port}", f"--username={USER}", name
        )
        return f"postgres://{USER}@127.0.0.1:{self._port}/{name}"

    def has_tables(self, database: str) -> bool:
        return "CREATE TABLE" in self._run("pg_dump", "--schema-only", database)

    def _run(self, program: str, *arguments: str) -> str:
        done = subprocess.run(
            [self._programs / program, *arguments],
            env={"PGDATA": str(self._folder), "LC_ALL": "C.UTF-8"},
            cwd="/",
            user=self._owner,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise ChildProcessError(f"{program} failed: {done.stdout}{done.stderr}")
        return done.stdout
