"""The ``sparsirls`` command. Commands import their work when run, so that help is instant."""

import click

from sparsirls.cli.common import Commands
from sparsirls.cli.demo import demo
from sparsirls.cli.fit import fit
from sparsirls.cli.image import image
from sparsirls.cli.phase import phase
from sparsirls.cli.recover import recover


@click.group(cls=Commands, commands=[demo, recover, image, phase, fit])
@click.version_option(package_name="sparsirls")
def main() -> None:
    """Compressed sensing by iteratively reweighted least squares.

    \b
    Examples:
      sparsirls demo
      sparsirls recover problem.mat -o x.npy
      sparsirls image photo.png --rate 0.25
      sparsirls fit data.csv --response y --model lad

    \b
    Exit codes: 0 solved, 2 bad input, 3 not converged, 130 interrupted.
    """
