import pytest
from click.testing import CliRunner

from sparsirls.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command line in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return lambda line, *more: CliRunner().invoke(
        main, [*line.split(), *map(str, more)], catch_exceptions=False
    )
