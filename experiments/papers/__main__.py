"""Run ``python -m experiments.papers [NAME ...]`` from the top of the checkout."""

import importlib
import pkgutil
import time
import warnings
from pathlib import Path

import click

from sparsirls import ConvergenceWarning

NAMES = [m.name for m in pkgutil.iter_modules([str(Path(__file__).parent)]) if m.name != "__main__"]


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
@click.option("--quick", is_flag=True, help="Small sizes and few trials.")
@click.option("-o", "--output", type=Path, default="results", show_default=True)
def main(names: tuple[str, ...], quick: bool, output: Path) -> None:
    """Run the papers' experiments, and save a figure of each."""
    output.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore", ConvergenceWarning)  # failures are what is being studied
    for name in names or NAMES:
        start = time.perf_counter()
        figure = importlib.import_module(f"experiments.papers.{name}").draw(quick)
        figure.savefig(output / f"{name}.png", dpi=90)
        print(f"{output / name}.png in {time.perf_counter() - start:.0f} s", flush=True)


if __name__ == "__main__":
    main()
