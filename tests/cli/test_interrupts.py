import os
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from sparsirls import phase

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs process groups")

# Runs a command, and presses Ctrl-C once a chosen function has returned.
SCRIPT = """
import os, pkgutil, signal, sys, time
from sparsirls.__main__ import run

def press():
    os.killpg(0, signal.SIGINT)
    time.sleep(600)

owner, name = sys.argv.pop(1).rsplit(".", 1)
owner = pkgutil.resolve_name(owner)
original = getattr(owner, name)
setattr(owner, name, lambda *args, **options: (original(*args, **options), press()))
signal.signal(signal.SIGINT, signal.default_int_handler)
run()
"""
SWEEP = "phase -n 40 -o old.png --store trials.db --jobs"


@pytest.mark.parametrize(
    ("after", "line"),
    [
        ("sparsirls.io.tables.read_table", "fit t.csv --response y"),
        ("matplotlib.figure.Figure.savefig", "demo -o old.png"),
        ("sparsirls.phase.store.Store.add", f"{SWEEP} 1"),
        ("sparsirls.phase.store.Store.add", f"{SWEEP} 2"),
    ],
)
def test_ctrl_c_leaves_one_line_and_no_damage(tmp_path, after, line):
    (tmp_path / "t.csv").write_text("y,x\n1,2\n2,4\n3,7\n")
    (tmp_path / "old.png").write_text("old")
    command = [sys.executable, "-c", SCRIPT, after, *line.split()]
    with subprocess.Popen(
        command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        try:
            said = process.communicate(timeout=60)[1]  # an orphan would hold the pipe open
        except subprocess.TimeoutExpired:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise
    assert (process.returncode, said) == (130, "Interrupted.\n")
    assert (tmp_path / "old.png").read_text() == "old"
    assert {path.name for path in tmp_path.iterdir()} <= {"t.csv", "old.png", "trials.db"}
    if "--store" in line:
        assert phase.load(tmp_path / "trials.db").trials
