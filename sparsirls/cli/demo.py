"""``sparsirls demo``."""

import time
from pathlib import Path

import click

from sparsirls.cli import common
from sparsirls.cli.common import OUTPUT


@click.command()
@click.option("-o", "--output", type=OUTPUT, default="demo.png", show_default=True)
@click.option("--measurements", type=click.IntRange(1, 1024), default=400, show_default=True)
@click.option("--seed", default=0, show_default=True)
@common.json_option
def demo(output: Path, measurements: int, seed: int, as_json: bool) -> None:
    """Recover an ECG of 1024 samples from fewer random measurements.

    \b
    Example:
      sparsirls demo --measurements 300 -o ecg.png
    """
    import matplotlib.pyplot as plt
    import numpy as np
    import pywt.data

    from sparsirls import ensembles, operators, plotting, recover
    from sparsirls.io.output import FIGURES, check_destination, write_figure

    check_destination(output, FIGURES)
    ecg = pywt.data.ecg().astype(float)
    sensing = ensembles.gaussian(measurements, ecg.size, rng=seed)
    basis = operators.Wavelet(ecg.size, "sym6").inverse
    A, y = sensing @ basis, sensing @ ecg

    start = time.perf_counter()
    result = recover(A, y)
    seconds = time.perf_counter() - start
    estimates = {"minimum energy": np.linalg.lstsq(sensing, y)[0], "minimum l1": basis @ result.x}
    errors = {name: np.linalg.norm(x - ecg) / np.linalg.norm(ecg) for name, x in estimates.items()}

    figure, axes = plt.subplots(2, figsize=(9, 5), sharey=True, layout="constrained")
    for ax, (name, x) in zip(axes, estimates.items(), strict=True):
        plotting.signals(ecg, {name: x}, ax).set_title(f"{name}: error {errors[name]:.1%}")
    write_figure(output, figure)
    lines = [
        f"ECG: {ecg.size} samples from {measurements} random measurements, in sym6 wavelets",
        *(f"  {name:15} error {error:.1%}" for name, error in errors.items()),
        f"  solved in {seconds * 1e3:.0f} ms by {result.method}",
        f"  certified: {'yes' if result.certified else 'no'}, duality gap {result.gap:.1e}",
        f"Picture saved as {output}",
    ]
    facts = {"errors": errors, "seconds": seconds, "gap": result.gap, "figure": output}
    common.report(as_json, "\n".join(lines), **common.outcome(result), **facts)
    common.finish(result)
