"""``sparsirls demo``."""

import time
from pathlib import Path

import click

from sparsirls.cli.common import OUTPUT, finish


@click.command()
@click.option("-o", "--output", type=OUTPUT, default="demo.png", show_default=True)
@click.option("--measurements", type=click.IntRange(1, 1024), default=400, show_default=True)
@click.option("--seed", default=0, show_default=True)
def demo(output: Path, measurements: int, seed: int) -> None:
    """Recover an ECG of 1024 samples from fewer random measurements.

    \b
    Example:
      sparsirls demo --measurements 300 -o ecg.png
    """
    import matplotlib.pyplot as plt
    import numpy as np
    import pywt.data

    from sparsirls import plotting, recover
    from sparsirls.io.output import atomically, check_destination

    check_destination(output, [".png", ".pdf", ".svg"])
    ecg = pywt.data.ecg().astype(float)
    sensing = np.random.default_rng(seed).standard_normal((measurements, ecg.size))
    basis = np.hstack(pywt.wavedec(np.eye(ecg.size), "sym6", "periodization"))
    A, y = sensing @ basis, sensing @ ecg

    start = time.perf_counter()
    result = recover(A, y)
    seconds = time.perf_counter() - start
    estimates = {"minimum energy": np.linalg.pinv(sensing) @ y, "minimum l1": basis @ result.x}

    click.echo(f"ECG: {ecg.size} samples from {measurements} random measurements, in sym6 wavelets")
    figure, axes = plt.subplots(2, figsize=(9, 5), sharey=True, layout="constrained")
    for ax, (name, estimate) in zip(axes, estimates.items(), strict=True):
        error = np.linalg.norm(estimate - ecg) / np.linalg.norm(ecg)
        click.echo(f"  {name:15} error {error:.1%}")
        plotting.signals(ecg, {name: estimate}, ax).set_title(f"{name}: error {error:.1%}")
    click.echo(f"  solved in {seconds * 1e3:.0f} ms by {result.method}")
    click.echo(f"  certified: {'yes' if result.certified else 'no'}, duality gap {result.gap:.1e}")
    with atomically(output) as draft:
        figure.savefig(draft, dpi=110)
    plt.close(figure)
    click.echo(f"Picture saved as {output}")
    finish(result.converged, result.message)
