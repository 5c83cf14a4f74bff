"""Noisy measurements, with the level given and not given."""

import numpy as np
import pytest
import pywt.data
import scipy.signal
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage, sparse
from scipy.sparse.linalg import lsqr, spsolve

from experiments.instruments import INSTRUMENTS, wiener
from experiments.stress import imaging as stress
from sparsirls import ConvergenceWarning, Status, imaging, operators
from sparsirls.imaging import reconstruct
from tests.imaging.scenes import BELL, CAMERA, SMALL, decibels, fourier, instrument, measure
from tests.problems import error


def level_for(name, share):
    return share * (20 if name == "CT" else 1)


@pytest.mark.parametrize("name", INSTRUMENTS)
def test_the_level_is_found_and_serves_as_well_as_the_best(name):
    A, level = instrument(name), level_for(name, 0.06)
    y = measure(A, SMALL, level)
    found = reconstruct(A, y, shape=SMALL.shape)
    assert found.noise_std == pytest.approx(level, rel=0.35)
    ladder = [reconstruct(A, y, shape=SMALL.shape, noise_std=f * level) for f in (0.7, 1, 1.4)]
    frame = (slice(13, -13),) * 2 if name == "real blur" else ...  # the margin is hardly seen
    default, low, told, high = (decibels(SMALL[frame], r.x[frame]) for r in (found, *ladder))
    assert min(default, told) > max(low, told, high) - 1


@pytest.mark.parametrize("prior", [None, "tv", "wavelet"])
@pytest.mark.parametrize("name", INSTRUMENTS)
def test_a_given_level_is_left_in_the_residual_soon_and_downhill(name, prior):
    A, level = instrument(name), level_for(name, 0.05)
    result = reconstruct(
        A, measure(A, SMALL, level), shape=SMALL.shape, noise_std=level, prior=prior
    )
    assert result.noise_std == level
    assert 0.55 < result.residual_norm / (level * np.sqrt(A.shape[0])) < 1.2
    assert result.n_iter < 50
    objective = result.history.objective
    assert np.all(objective[1:] <= objective[:-1] * (1 + 1e-5))


@pytest.mark.parametrize("mode", ["same", "wrap"])
@pytest.mark.parametrize("kernel", [BELL, np.ones((5, 5)) / 25], ids=["Gaussian", "box"])
def test_a_blurred_picture_in_8_bits(kernel, mode):
    A = operators.Convolution(kernel, CAMERA.shape, mode)
    y = np.round(255 * (A @ CAMERA.ravel())) / 255
    result = reconstruct(A, y)
    assert result.noise_std == pytest.approx(1 / 255 / np.sqrt(12), rel=0.2)
    assert decibels(CAMERA, result.x) > decibels(CAMERA, y) + 5


@pytest.mark.parametrize("level", [0.003, 0.03])
def test_deblurring_beats_a_wiener_filter_tuned_on_the_truth(level):
    A = operators.Convolution(BELL, CAMERA.shape, "wrap")
    y = measure(A, CAMERA, level).reshape(CAMERA.shape)
    theirs = max(decibels(CAMERA, wiener(y, BELL, b)) for b in np.logspace(-5, 0, 21))
    assert decibels(CAMERA, reconstruct(A, y).x) > theirs + 0.7


@pytest.mark.parametrize("level", [0.002, 0.02])
@pytest.mark.parametrize("kernel", [BELL, np.eye(9) / 9], ids=["Gaussian", "streak"])
def test_a_blur_that_sees_past_the_frame(kernel, level):
    blurred = scipy.signal.convolve(CAMERA, kernel, "valid")
    blurred += np.random.default_rng(0).normal(0, level, blurred.shape)
    A = operators.Convolution(kernel, np.add(blurred.shape, kernel.shape) - 1, "valid")
    frame = (slice(len(kernel) // 2, -(len(kernel) // 2)),) * 2
    found = reconstruct(A, blurred).x[frame]
    assert decibels(CAMERA[frame], found) > decibels(CAMERA[frame], blurred) + 2


@pytest.mark.parametrize("name", ["coils", "CT"])
def test_slight_noise_does_not_blow_up(name):
    A = instrument(name)
    y = measure(A, SMALL, level_for(name, 0.005))
    plain = min(error(lsqr(A, y, iter_lim=steps)[0], SMALL.ravel()) for steps in (10, 20, 50))
    assert error(reconstruct(A, y, shape=SMALL.shape).x, SMALL) < 0.8 * plain


def test_radial_spokes_off_the_grid():
    image = SMALL[:32, :32]
    spokes = np.outer(np.exp(1j * np.pi * np.arange(20) / 20), np.arange(-16, 16) / 32).ravel()
    rows, columns = np.indices(image.shape).reshape(2, -1) - 16
    A = np.exp(-2j * np.pi * (np.outer(spokes.real, rows) + np.outer(spokes.imag, columns))) / 32
    y, density = measure(A, image, 0.005), abs(spokes) + 1 / 128
    plain = error(lsqr(A, y, iter_lim=30)[0], image.ravel())
    for weights in (None, density):
        assert error(reconstruct(A, y, shape=image.shape, weights=weights).x, image) < 0.8 * plain


@pytest.mark.parametrize("prior", [None, "tv"])
@pytest.mark.parametrize("level", [0.02, 0.1])
def test_a_faint_picture_is_not_flattened(level, prior):
    image = 0.5 + 0.15 * ndimage.gaussian_filter(CAMERA, 1)
    for A in fourier(image.shape), operators.Convolution(BELL, image.shape, "wrap"):
        y = measure(A, image, level)
        x = reconstruct(A, y, noise_std=level, real=True, prior=prior).x
        assert x.std() == pytest.approx(image.std(), rel=0.15)
        assert decibels(image, x) > decibels(image, (A.H @ y).real)


@settings(max_examples=12)
@given(
    st.sampled_from(["Fourier", "real blur", "holes", "single pixel"]),
    st.sampled_from([-1e5, 100, 1e6]),
    st.sampled_from([1e-9, 255, 1e12]),
    st.booleans(),
)
def test_scale_and_offset_do_not_matter(name, offset, unit, told):
    A = instrument(name)
    plain, moved = (
        reconstruct(A, u * measure(A, SMALL + c, 0.05), noise_std=u * 0.05 if told else None)
        for c, u in [(0, 1), (offset, unit)]
    )
    assert moved.noise_std / unit == pytest.approx(plain.noise_std, rel=0.01)
    assert error(moved.x / unit - offset, plain.x) < 0.01


def biharmonic(image, known):
    laplacian = sparse.kronsum(
        *(sparse.diags([1.0, -2, 1], [-1, 0, 1], (n, n)) for n in image.shape)
    )
    system, x, hole = (laplacian @ laplacian).tocsr(), image.flatten(), ~known.ravel()
    x[hole] = spsolve(system[hole][:, hole], -system[hole][:, ~hole] @ x[~hole])
    return x.reshape(image.shape)


@pytest.mark.parametrize("told", [False, True])
@pytest.mark.parametrize(("level", "radius"), [(0.003, 0.12), (0.01, 0.2)])
def test_a_large_hole_in_a_smooth_picture(level, radius, told):
    v, u = np.mgrid[:128, :128] / 128
    image = np.exp(-((u - 0.45) ** 2 + (v - 0.55) ** 2) / 0.1) + 0.3 * u
    known = np.hypot(u - 0.4, v - 0.5) > radius
    noisy = image + np.random.default_rng(0).normal(0, level, image.shape)
    ours = reconstruct(known, noisy, noise_std=level if told else None).x
    assert error(ours[~known], image[~known]) < 1.5 * error(
        biharmonic(noisy, known)[~known], image[~known]
    )


@pytest.mark.parametrize("prior", [None, "tv"])
def test_a_hole_that_starts_empty_is_filled(prior):
    image, known = np.add.outer(np.zeros(96), np.linspace(1, 1.1, 96)), np.ones((96, 96), bool)
    known[25:70, 25:70] = False
    result = reconstruct(known, image, x0=image * known, prior=prior)
    assert abs(result.x - image).max() < 0.04


@pytest.mark.parametrize("level", [0, 0.001])
@pytest.mark.parametrize("name", ["periodic blur", "denoising", "coils"])
def test_a_fit_that_the_stated_noise_rules_out_is_no_success(name, level):
    A = operators.vstack([instrument(name)] * 2)
    with pytest.warns(ConvergenceWarning, match="misses each measurement"):
        result = reconstruct(A, measure(A, SMALL, 0.05), shape=SMALL.shape, noise_std=level)
    assert result.status is Status.STALLED
    assert np.isfinite(result.x).all()


@pytest.mark.parametrize("name", ["Fourier", "single pixel", "CT", "coils", "real blur"])
def test_exact_sparse_pictures_come_back_exactly(name):
    image = np.zeros((40, 40))
    image[10:25, 12:30], image[18:30, 9:16] = 1, 0.4
    A = instrument(name, image.shape)
    if name == "real blur":
        A = operators.Convolution(np.ones((3, 3)), image.shape, "valid")
    result = reconstruct(A, A @ image.ravel(), shape=image.shape, prior="tv")
    assert result.noise_std == 0
    assert error(result.x, image) < 1e-6


@pytest.mark.parametrize("rows", [600, 900, 1100])
def test_an_exact_sparse_picture_comes_back_through_a_matrix_of_any_height(rows):
    image, M = imaging.shepp_logan(32), np.random.default_rng(0).standard_normal((rows, 1024))
    assert error(reconstruct(M, M @ image.ravel(), shape=image.shape, prior="tv").x, image) < 1e-6


def test_a_clean_photograph_is_left_as_it_is():
    assert reconstruct(np.ones(CAMERA.shape, bool), CAMERA).x == pytest.approx(CAMERA)


def test_noise_in_a_signal_of_one_axis():
    ecg = pywt.data.ecg() * 1.0
    noisy = ecg + np.random.default_rng(0).normal(0, 10, ecg.size)
    result = reconstruct(operators.Sample(ecg.size), noisy)
    assert result.noise_std == pytest.approx(10, rel=0.2)
    assert imaging.psnr(ecg, result.x) > imaging.psnr(ecg, noisy) + 3


@pytest.mark.parametrize("seed", range(9 * 3, 9 * 6))
def test_a_sample_of_the_stress_suite(seed):
    problem = stress.draw(seed)
    assert problem.score(stress.solve(problem, seed, None)) > problem.plain() - 1


@pytest.mark.parametrize("kind", ["photons", "a black bar", "blown highlights"])
def test_noise_is_found_though_part_of_the_picture_is_quiet(kind):
    rng, image = np.random.default_rng(0), CAMERA
    noisy = rng.poisson(30 * image) / 30 if kind == "photons" else rng.normal(image, 0.05)
    if kind == "a black bar":
        image, noisy = (np.pad(v, [(0, 0), (40, 0)]) for v in (image, noisy))
    if kind == "blown highlights":
        image, noisy = (np.minimum(v, 0.66) for v in (image, noisy))
    assert (
        decibels(image, reconstruct(operators.Sample(image.shape), noisy).x)
        > decibels(image, noisy) + 2
    )


def test_a_level_that_is_far_too_low_ends_before_the_noise_grows():
    A = operators.Convolution(BELL, CAMERA.shape, "wrap")
    y = measure(A, CAMERA, 0.01)
    with pytest.warns(ConvergenceWarning, match="Raise noise_std"):
        result = reconstruct(A, y, noise_std=0.001)
    assert decibels(CAMERA, result.x) > decibels(CAMERA, y)


def test_a_phase_does_not_pass_for_noise_in_a_real_signal():
    A, turned = fourier(), SMALL * np.exp(1j * np.linspace(0, 2, SMALL.shape[1]))
    with pytest.warns(ConvergenceWarning, match="whether the signal is real"):
        reconstruct(A, measure(A, turned, 0.001), real=True)
