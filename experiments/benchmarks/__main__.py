"""Run ``python -m experiments.benchmarks [SUITE ...]`` from the top of the checkout."""

import importlib
import os
import platform

import click
from threadpoolctl import threadpool_info

SUITES = ["dense", "operators", "noisy", "phase", "imaging", "regression", "everywhere"]


@click.command()
@click.argument("suites", nargs=-1, type=click.Choice(SUITES))
@click.option("--quick", is_flag=True, help="Small cases only.")
@click.option("--seed", default=0, help="Another seed gives fresh problems.")
def main(suites: tuple[str, ...], quick: bool, seed: int) -> None:
    """Time sparsirls beside its peers."""
    modules = [importlib.import_module(f"experiments.benchmarks.{s}") for s in suites or SUITES]
    kernels = {pool.get("architecture") for pool in threadpool_info()} - {None}
    print(f"{os.cpu_count()} cores, {platform.machine()}, BLAS kernels {', '.join(kernels)}")
    for module in modules:
        module.main(quick, seed)


main()
