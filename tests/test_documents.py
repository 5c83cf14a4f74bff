"""The notebooks, the examples in the manual, and the papers' scripts all run."""

import importlib
import re
import shlex
from pathlib import Path

import nbformat
import numpy as np
import pytest
import pywt.data
import scipy.io
from click.testing import CliRunner
from imagecodecs import imwrite
from joblib import parallel_config
from nbclient import NotebookClient

from experiments.papers.__main__ import NAMES
from sparsirls.cli import main
from tests.problems import planted

TOP = Path(__file__).parent.parent
PAGES = [TOP / "README.md", *sorted(TOP.glob("docs/*.md"))]


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::ResourceWarning")
@pytest.mark.parametrize("path", sorted(TOP.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_notebooks_run_in_a_minute_without_warnings(path):
    notebook = NotebookClient(nbformat.read(path, 4), timeout=60).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert not [output.text for output in outputs if "Warning" in output.get("text", "")]


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.stem)
def test_examples_run_and_links_resolve(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, (A, _, y) = page.read_text(encoding="utf-8"), planted()
    with parallel_config("sequential"):
        exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})
        scipy.io.savemat("problem.mat", {"A": A, "y": y})
        np.savetxt("A.csv", A, delimiter=",")
        np.savetxt("y.csv", y)
        np.savetxt("data.csv", A[:, :3], delimiter=",", header="y,a,b", comments="")
        imwrite("photo.png", pywt.data.ascent()[::8, ::8].copy())
        for line in re.findall(r"^sparsirls (.*)$", text, re.MULTILINE):
            assert CliRunner().invoke(main, shlex.split(line, comments=True)).exit_code == 0, line
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists()


@pytest.mark.filterwarnings("ignore::sparsirls.ConvergenceWarning")
@pytest.mark.parametrize("name", NAMES)
def test_papers_in_quick_mode(name):
    with parallel_config("sequential"):
        figure = importlib.import_module(f"experiments.papers.{name}").draw(quick=True)
    assert all(ax.has_data() for ax in figure.axes)
