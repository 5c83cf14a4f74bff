"""What the commands share: how they fail, and how they end."""

import warnings
from pathlib import Path
from typing import Any

import click

BAD_INPUT, NOT_CONVERGED, INTERRUPTED = 2, 3, 130
INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT = click.Path(dir_okay=False, path_type=Path)


class Commands(click.Group):
    """Turns bad input into one line and an exit code."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                # Each command reports its status itself.
                warnings.filterwarnings("ignore", "(max_iter|stalled|not_sparse|infeasible):")
                return super().invoke(ctx)
        except (ValueError, TypeError, OSError, MemoryError) as error:
            click.echo(f"Error: {' '.join(str(error).split())}", err=True)
            ctx.exit(BAD_INPUT)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(INTERRUPTED)


def finish(converged: bool, message: str) -> None:
    """End with the exit code for a run that did not converge, if it did not."""
    if not converged:
        click.echo(f"Not converged: {message}", err=True)
        raise click.exceptions.Exit(NOT_CONVERGED)
