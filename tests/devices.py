"""Arrays that allow nothing beyond the array API, on a device that NumPy cannot read."""

import array_api_strict as xp

DEVICE = xp.Device("device1")


def on_device(values):
    return xp.asarray(values, device=DEVICE)
