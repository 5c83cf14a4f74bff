"""Weights, bounds and first guesses; how masks are laid on data; and what is refused."""

import numpy as np
import pytest

from sparsirls import ConvergenceWarning, imaging, operators, schedules
from sparsirls.imaging import reconstruct
from tests.imaging.scenes import BELL, CAMERA, SMALL, decibels, fourier, instrument, measure
from tests.problems import error


def kspace_of(x, axes=(-2, -1)):
    return np.fft.fftshift(np.fft.fftn(np.fft.ifftshift(x, axes), axes=axes, norm="ortho"), axes)


@pytest.mark.parametrize("name", ["denoising", "Fourier", "periodic blur", "single pixel"])
def test_a_level_for_each_measurement(name):
    A = instrument(name)
    levels = np.where(np.random.default_rng(1).random(A.shape[0]) < 0.3, 0.2, 0.01)
    y = measure(A, SMALL, levels)
    result, alike = (reconstruct(A, y, noise_std=s) for s in (levels, np.sqrt(np.mean(levels**2))))
    assert result.noise_std is levels
    assert decibels(SMALL, result.x) > decibels(SMALL, alike.x) + 2
    assert 0.5 < np.sqrt(np.mean(abs((y - A @ result.x.ravel()) / levels) ** 2)) < 1.3
    weighted = reconstruct(A, y, weights=levels**-2)
    assert decibels(SMALL, weighted.x) > decibels(SMALL, alike.x) + 2


@pytest.mark.parametrize("noise", [None, 0.03])
def test_the_scale_of_weights_does_not_matter(noise):
    A = fourier()
    y, weights = measure(A, SMALL, 0.03), np.random.default_rng(0).uniform(0.5, 2, A.shape[0])
    small, large = (reconstruct(A, y, noise_std=noise, weights=c * weights) for c in (1e-9, 1e7))
    assert error(small.x, large.x) < 1e-3


def test_a_weight_of_zero_leaves_a_measurement_out():
    noisy = SMALL + np.random.default_rng(0).normal(0, 0.05, SMALL.shape)
    known = imaging.masks.uniform(SMALL.shape, 0.7, rng=0)
    weighted = reconstruct(
        operators.Sample(SMALL.shape), np.where(known, noisy, np.nan), weights=known
    )
    assert error(weighted.x, reconstruct(known, noisy).x) < 0.01


def test_a_dead_block_under_a_blur_is_filled():
    A, alive = operators.Convolution(BELL, CAMERA.shape, "wrap"), np.ones(CAMERA.shape)
    alive[5:45, 85:125] = 0  # in the sky
    x = reconstruct(A, measure(A, CAMERA, 0.005), weights=alive).x
    assert abs(x - CAMERA)[alive == 0].mean() < 0.06


def test_dead_pixels_under_a_blur():
    A, alive = operators.Convolution(BELL, SMALL.shape, "wrap"), np.ones(SMALL.shape)
    alive[20:32, 30:42] = alive[::7, ::5] = 0
    y = measure(A, SMALL, 0.005).reshape(SMALL.shape)
    assert decibels(SMALL, reconstruct(A, y * alive, weights=alive).x) > decibels(SMALL, y) + 1


@pytest.mark.parametrize("name", ["Fourier", "blur", "CT"])
def test_bounds_hold_and_help(name):
    image = 1.0 * (SMALL > 0.45)
    A = operators.Convolution(BELL, image.shape) if name == "blur" else instrument(name)
    y = measure(A, image, 0.5 if name == "CT" else 0.03)
    free, bounded = (
        reconstruct(A, y, shape=image.shape, real=True, bounds=b).x for b in (None, (0, 1))
    )
    assert 0 <= bounded.min() <= bounded.max() <= 1
    assert decibels(image, bounded) > decibels(image, free.clip(0, 1)) + 0.2


def test_bounds_for_each_sample_restore_clipped_peaks():
    tone = np.sin(0.21 * np.arange(2000)) + 0.5 * np.sin(0.37 * np.arange(2000))
    clipped = tone.clip(-0.7, 0.7)
    lower, upper = np.where(tone > 0.7, 0.7, -np.inf), np.where(tone < -0.7, -0.7, np.inf)
    x = reconstruct(
        abs(tone) <= 0.7, clipped, bounds=(lower, upper), prior=imaging.DCT(p=0.3, window=5)
    ).x
    assert np.all((lower <= x) & (x <= upper))
    assert error(x, tone) < 0.2 * error(clipped, tone)


def test_bounds_that_the_data_contradict_are_no_success():
    with pytest.warns(ConvergenceWarning, match="widen the bounds"):
        reconstruct(fourier(), measure(fourier(), SMALL, 0), bounds=(None, 0.2), noise_std=0)


@pytest.mark.parametrize("name", ["Fourier", "real blur", "coils"])
def test_a_good_first_guess_saves_steps_and_a_bad_one_does_no_harm(name):
    A = instrument(name)
    y = measure(A, SMALL, 0.02)
    cold = reconstruct(A, y, noise_std=0.02)
    warm, poor = (reconstruct(A, y, noise_std=0.02, x0=x0) for x0 in (cold.x, 0 * SMALL))
    assert warm.n_iter < cold.n_iter
    assert min(decibels(SMALL, r.x) for r in (warm, poor)) > decibels(SMALL, cold.x) - 0.7


@pytest.mark.parametrize(("offset", "x0"), [(0, 255 * SMALL), (1000, 0 * SMALL)])
def test_a_first_guess_in_other_units_does_no_harm(offset, x0):
    A = operators.Convolution(BELL, SMALL.shape, "valid")
    y = measure(A, SMALL + offset, 0.01)
    assert error(reconstruct(A, y, x0=x0).x - offset, reconstruct(A, y).x - offset) < 0.01


def test_a_few_precise_measurements_do_not_flatten_the_rest():
    A, levels = operators.Sample(CAMERA.shape), np.full(CAMERA.shape, 0.05)
    levels[::16, ::16] = 0.0005
    y = measure(A, CAMERA, levels.ravel())
    plain = decibels(CAMERA, reconstruct(A, y, noise_std=0.05).x)
    for options in {"noise_std": levels}, {"weights": levels**-2}:
        assert decibels(CAMERA, reconstruct(A, y, **options).x) > plain - 0.5


def test_k_space_that_is_not_centred_is_refused():
    with pytest.raises(ValueError, match="peaks at its corner"):
        reconstruct(fourier(), np.fft.fft2(SMALL))


def test_inputs_are_not_changed_and_the_callback_sees_every_step():
    A, states = fourier(), []
    given = [measure(A, SMALL, 0.08), np.linspace(1, 2, A.shape[0]), SMALL.copy()]
    for array in given:
        array.flags.writeable = False
    result = reconstruct(A, given[0], weights=given[1], x0=given[2], callback=states.append)
    assert len(states) == result.n_iter
    assert [state.status for state in states].count(None) == len(states) - 1
    assert states[-1].noise_std == result.noise_std
    assert np.array_equal(states[-1].x, result.x)


def test_a_schedule_may_lower_p():
    image, A = imaging.shepp_logan(48), operators.Fourier(imaging.masks.radial(48, lines=10))
    y, falling = A @ image.ravel(), schedules.FallingP(schedules.Geometric(0.93), 0.4)
    options = {"prior": "tv", "real": True, "inner_steps": 40}
    assert error(reconstruct(A, y, **options).x, image) > 0.05
    assert error(reconstruct(A, y, schedule=falling, **options).x, image) < 1e-6


LINES = np.isin(np.arange(128), [*range(0, 128, 4), *range(56, 72)])


@pytest.mark.parametrize("lines", [LINES[:, None], LINES[None, :], LINES])
def test_masks_broadcast_as_in_numpy(lines):
    kspace = kspace_of(CAMERA[:100] if lines.shape[-1] > 1 else CAMERA[:, :100])
    whole = np.broadcast_to(lines, kspace.shape)
    assert np.array_equal(reconstruct(lines, kspace * lines).x, reconstruct(whole, kspace).x)


@pytest.mark.parametrize("image", [CAMERA, CAMERA[:, :100]], ids=["square", "by rows"])
def test_a_mask_of_lines_is_never_laid_on_channels(image):
    for y in image, kspace_of(image):
        with pytest.raises(ValueError, match="more than one way"):
            reconstruct(LINES, y)
    with pytest.raises(ValueError, match="looks like k-space"):
        reconstruct(operators.Fourier(LINES), kspace_of(image))


@pytest.mark.parametrize("axis", [0, 2])
def test_an_axis_of_coils_or_time_is_asked_for(axis):
    frames = np.array([np.roll(SMALL, shift, 1) * (1 + shift / 5) for shift in range(6)])
    masks = np.array([imaging.masks.variable_density(SMALL.shape, 0.3, rng=i) for i in range(6)])
    frames, masks, kspace = (np.moveaxis(v, 0, axis) for v in (frames, masks, kspace_of(frames)))
    axes = tuple(other for other in range(3) if other != axis)
    for A in (masks, operators.Fourier(masks)):
        with pytest.raises(ValueError, match=rf"axis {axis} .* axes=\({axes[0]}, {axes[1]}\)"):
            reconstruct(A, kspace)
    A = operators.Fourier(masks, axes)
    assert decibels(frames, reconstruct(A, kspace).x) > decibels(frames, A.H @ kspace[masks]) + 2


@pytest.mark.parametrize(
    ("options", "kind", "words"),
    [
        ({"noise_std": -1}, ValueError, "noise_std must"),
        ({"noise_std": "high"}, ValueError, "'auto'"),
        ({"noise_std": [1, 2]}, ValueError, "one number for each"),
        ({"weights": np.zeros(SMALL.shape)}, ValueError, "all zero"),
        ({"weights": -np.ones(SMALL.shape)}, ValueError, "at least 0"),
        ({"weights": np.full(SMALL.shape, np.nan)}, ValueError, "weights has NaN"),
        ({"bounds": 1}, TypeError, "pair"),
        ({"bounds": (1, 0)}, ValueError, "no room"),
        ({"bounds": (None, -1), "nonneg": True}, ValueError, "no room"),
        ({"bounds": (np.nan, 1)}, ValueError, "NaN"),
        ({"bounds": (np.zeros(5), 1)}, ValueError, "bounds has shape"),
        ({"x0": np.zeros((3, 3))}, ValueError, "x0 has shape"),
        ({"prior": imaging.TV}, TypeError, "instance"),
        ({"schedule": 0.5}, TypeError, "schedule must"),
    ],
)
def test_mistakes_are_named(options, kind, words):
    with pytest.raises(kind, match=words):
        reconstruct(fourier(), kspace_of(SMALL), **options)
