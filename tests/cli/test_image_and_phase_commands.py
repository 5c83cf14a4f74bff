import json
import subprocess
import sys
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import pywt.data
import scipy.io

from sparsirls import imaging, operators
from tests.problems import error

GREY = pywt.data.ascent()[200:264, :80]
COLOUR16 = np.stack([GREY * np.uint16(gain) for gain in (257, 200, 131)], axis=-1)


@pytest.mark.parametrize(
    ("name", "image"), [("a.png", GREY), ("a.png", COLOUR16), ("a.tif", COLOUR16), ("a.jpg", GREY)]
)
@pytest.mark.parametrize("measure", ["fourier", "samples", "single-pixel"])
def test_simulation_keeps_size_and_depth(run, name, image, measure):
    imagecodecs.imwrite(name, np.ascontiguousarray(image))
    printed = json.loads(run(f"image {name} --rate 0.5 --measure {measure} --json").stdout)
    saved = imagecodecs.imread("a_reconstructed.png")
    assert printed["psnr"] > printed["psnr_zero_filled"] + 1
    assert saved.dtype == image.dtype
    assert error(saved * 1.0, image * 1.0) < 0.2
    assert Path("a_comparison.png").exists()


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif", "a.wav"])
def test_truncated_media_are_refused(run, name):
    if name == "a.wav":
        scipy.io.wavfile.write(name, 8000, GREY.ravel())
    else:
        imagecodecs.imwrite(name, np.ascontiguousarray(GREY))
    Path(name).write_bytes(Path(name).read_bytes()[:-400])
    outcome = run(f"image {name}")
    assert (outcome.exit_code, outcome.stderr.count("\n")) == (2, 1)


def test_a_stereo_sound(run):
    sound = (9000 * np.sin(np.outer(np.arange(4000), [0.9, 1.3]))).astype(np.int16)
    scipy.io.wavfile.write("s.wav", 8000, sound)
    assert run("image s.wav --rate 0.3").exit_code == 0
    rate, found = scipy.io.wavfile.read("s_reconstructed.wav")
    assert rate == 8000
    assert error(found * 1.0, sound * 1.0) < 0.15


def test_k_space_with_a_mask_or_with_zeros(run):
    image, mask = imaging.shepp_logan(64), imaging.masks.radial(64, lines=24)
    whole = (operators.Fourier((64, 64)) @ image.ravel()).reshape(64, 64) * mask
    scipy.io.savemat("scan.mat", {"kspace": whole, "mask": mask.astype(np.uint8)})
    np.save("scan.npy", whole)
    for name in ("scan.mat", "scan.npy"):
        assert run(f"image {name} --prior tv --real -o x.npy").exit_code == 0
        assert error(np.load("x.npy"), image) < 1e-6


def test_real_brain_k_space(run, data):
    stored = scipy.io.loadmat(data / "mri/brain512.mat")
    assert run("image -o x.npy", data / "mri/brain512.mat").exit_code == 0
    # There is no truth, so hide some samples and predict them. Zero filling has error 1.
    hidden = (stored["mask"] > 0) & (np.random.default_rng(0).random((512, 512)) < 0.02)
    hidden[240:272, 240:272] = False
    np.save("fewer.npy", stored["data"] * ~hidden)
    assert run("image fewer.npy -o x.npy").exit_code == 0
    assert error(operators.Fourier(hidden) @ np.load("x.npy").ravel(), stored["data"][hidden]) < 0.5


@pytest.mark.parametrize("more", ["--grid 10", "--adaptive --trials 60"])
def test_phase(run, more):
    outcome = run(f"phase -n 60 --deltas 0.3,0.5 --jobs 1 --store t.db --csv t.csv --json {more}")
    assert json.loads(outcome.stdout)["transitions"]["l1"]["rho"] == pytest.approx(
        [0.29, 0.39], abs=0.07
    )
    assert Path("t.csv").read_text().startswith("n,solver,m,k,")
    assert run("phase -n 61 --store t.db").exit_code == 2


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import sparsirls.cli", "numpy"),
        ("from sparsirls import recover", "matplotlib sklearn pywt"),
    ],
)
def test_imports_are_light(code, unwanted):
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], text=True
    )
    assert not set(unwanted.split()) & set(loaded.split())
