"""A real Dask scheduler and workers, each its own process, on loopback alone."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.studies.toy_tasks import wait_until

ROOT = Path(__file__).parents[2]
# Even without a dashboard Dask serves HTTP, by default on every interface.
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def spawn(*arguments, **options):
    """A Python process that can import the tests' modules."""
    path = os.pathsep.join([os.environ["PYTHONPATH"], str(ROOT)])
    command = [sys.executable, *map(str, arguments)]
    return subprocess.Popen(command, env={**os.environ, "PYTHONPATH": path}, text=True, **options)


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        self.processes = []
        contact = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", 0, "--scheduler-file", contact)
        self._contact = contact

    @property
    def address(self):
        wait_until(lambda: self._contact.exists() and self._contact.read_text().endswith("}"))
        return json.loads(self._contact.read_text())["address"]

    def add_worker(self):
        return self._start(
            "worker", self.address, "--no-nanny", "--nthreads", 1, "--local-directory", self.folder
        )

    def _start(self, *arguments):
        # A working folder of their own: the client's relative paths mean nothing there.
        process = spawn(
            "-m", "dask", *arguments, *LOOPBACK, cwd=self.folder, stderr=subprocess.DEVNULL
        )
        self.processes.append(process)
        return process


@contextmanager
def cluster(folder, workers):
    folder.mkdir()
    running = Cluster(folder)
    try:
        running.workers = [running.add_worker() for _ in range(workers)]
        yield running
    finally:
        for process in running.processes:
            process.kill()
            process.wait()
