"""``sparsirls recover``."""

from pathlib import Path

import click

from sparsirls.cli.common import INPUT, OUTPUT, finish


@click.command()
@click.argument("problem", type=INPUT)
@click.option("-o", "--output", type=OUTPUT, help="Where to write x.")
@click.option("-p", default=1.0, show_default=True, help="The exponent, from 0 to 1.")
def recover(problem: Path, output: Path | None, p: float) -> None:
    """Find a sparse x with Ax = y.

    \b
    Example:
      sparsirls recover problem.npz -o x.npy
    """
    import numpy as np

    import sparsirls
    from sparsirls.io.arrays import read_problem
    from sparsirls.io.output import atomically, check_destination

    if output:
        check_destination(output, [".npy"], [problem])
    result = sparsirls.recover(*read_problem(problem), p=p)
    click.echo(result)
    if output:
        with atomically(output) as draft:
            np.save(draft, result.x)
    finish(result.converged, result.message)
