import json
import os
import runpy
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

GUARD = Path(__file__).parent / "guard"
runpy.run_path(str(GUARD / "sitecustomize.py"))
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(GUARD), os.getenv("PYTHONPATH")]))
for name in list(os.environ):
    if name.lower().endswith("_proxy") or name.startswith("QISKIT_IBM_"):
        del os.environ[name]
# Tests run side by side, and threads would only fight over the cores.
for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS"):
    os.environ.setdefault(name, "1")
os.environ["MPLBACKEND"] = "Agg"
CACHE = tempfile.TemporaryDirectory()
os.environ.setdefault("MPLCONFIGDIR", str(Path(__file__).parent / "__pycache__" / "matplotlib"))
os.environ["XDG_CACHE_HOME"] = CACHE.name
# Whether progress appears depends on the clock, and no test may.
os.environ["QKFORECAST_PROGRESS"] = "0"

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Run `qkforecast ARGUMENTS` in this process."""
    from qkforecast.cli.app import main

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        return Outcome(exit_info.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def watching():
    """`with watching(label, callback)` calls back with (done, total) as that stage advances."""
    from qkforecast.progress import watch_progress

    def watch(label, callback):
        return watch_progress(lambda s: s.label == label and callback(s.done, s.total))

    return watch
