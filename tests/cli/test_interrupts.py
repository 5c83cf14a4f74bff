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
import itertools, os, pkgutil, signal, sys, time
from sparsirls.__main__ import run

def press():
    os.killpg(0, signal.SIGINT)
    time.sleep(600)

def press_twice():
    try:
        press()
    finally:
        os.killpg(0, signal.SIGINT)

def swallow():
    try:
        press()
    except KeyboardInterrupt:
        pass
    time.sleep(600)

def stay_in_compiled_code():
    import ctypes
    kill = map(ctypes.CDLL(None).kill, [0], [signal.SIGINT])
    sum(itertools.chain(kill, itertools.repeat(0)))

owner, name = sys.argv.pop(1).rsplit(".", 1)
owner, action = pkgutil.resolve_name(owner), globals()[sys.argv.pop(1)]
original = getattr(owner, name)
setattr(owner, name, lambda *args, **options: (original(*args, **options), action()))
signal.signal(signal.SIGINT, signal.default_int_handler)
run()
"""
SWEEP = "phase -n 40 -o old.png --store trials.db --jobs"


@pytest.mark.parametrize(
    ("after", "action", "line", "status"),
    [
        ("sparsirls.io.tables.read_table", "swallow", "fit t.csv --response y", 130),
        ("sparsirls.recover", "stay_in_compiled_code", "demo -o old.png", -signal.SIGTERM),
        ("matplotlib.figure.Figure.savefig", "press_twice", "demo -o old.png", 130),
        ("sparsirls.phase.store.Store.add", "press", f"{SWEEP} 1", 130),
        ("sparsirls.phase.store.Store.add", "press", f"{SWEEP} 2", 130),
    ],
)
def test_ctrl_c_leaves_one_line_and_no_damage(tmp_path, after, action, line, status):
    (tmp_path / "t.csv").write_text("y,x\n1,2\n2,4\n3,7\n")
    (tmp_path / "old.png").write_text("old")
    command = [sys.executable, "-c", SCRIPT, after, action, *line.split()]
    with subprocess.Popen(
        command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        try:
            said = process.communicate(timeout=60)[1]  # an orphan would hold the pipe open
        except subprocess.TimeoutExpired:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise
    assert (process.returncode, said) == (status, "Interrupted.\n")
    assert (tmp_path / "old.png").read_text() == "old"
    assert {path.name for path in tmp_path.iterdir()} <= {"t.csv", "old.png", "trials.db"}
    if "--store" in line:
        assert phase.load(tmp_path / "trials.db").trials
