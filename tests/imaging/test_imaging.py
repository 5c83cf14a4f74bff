import numpy as np
import pytest
import pywt.data
import scipy.io
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from sparsirls import ConvergenceWarning, ensembles, imaging, operators
from sparsirls.imaging import masks, psnr, reconstruct
from sparsirls.imaging.priors import NAMED
from tests.problems import error, normal

PHOTO = pywt.data.ascent()[::2, ::2] / 255.0


def scan(image, rate=0.3):
    A = operators.Fourier(masks.variable_density(image.shape, rate, rng=0))
    y = A @ image.ravel()
    return A, y, (A.H @ y).reshape(image.shape)


@pytest.mark.parametrize("shape", [(101, 135), (129, 129), (9, 250), (1, 200)])
@pytest.mark.parametrize("real", [False, True])
def test_any_shape_beats_zero_filling(shape, real):
    image = PHOTO[100 : 100 + shape[0], : shape[1]]
    A, y, filled = scan(image, 0.4)
    result = reconstruct(A, y, real=real)
    assert result.x.shape == shape
    assert np.iscomplexobj(result.x) != real
    assert error(A @ result.x.ravel(), y) < 1e-12
    assert psnr(image, result.x) > psnr(image, filled) + 1


def test_the_default_is_sharper_than_tv():
    A, y, _ = scan(PHOTO)
    default, tv = (
        psnr(PHOTO, reconstruct(A, y, prior=prior, real=True).x) for prior in (None, "tv")
    )
    assert default > tv + 1.5


@pytest.mark.parametrize("unit", [255, 1e-9, 4e9])
@pytest.mark.parametrize("noise", [0, 0.02])
def test_units_do_not_matter(unit, noise):
    A, y, _ = scan(PHOTO[:64, :64])
    assert (
        error(
            reconstruct(A, unit * y, noise_std=unit * noise).x / unit,
            reconstruct(A, y, noise_std=noise).x,
        )
        < 1e-4
    )


@pytest.mark.parametrize(
    "prior",
    [
        *NAMED,
        imaging.Wavelet("bior4.4"),
        imaging.Undecimated("db2", 2, p=0.7),
        ["tv", "wavelet"],
        operators.FiniteDifferences((96, 100)),
    ],
    ids=str,
)
def test_every_prior_helps_with_random_patterns(prior):
    image = PHOTO[100:196, :100]
    A = operators.DCT(masks.uniform(image.shape, 0.4, rng=0)) @ operators.SignFlips(
        image.shape, rng=0
    )
    assert error(reconstruct(A, A @ image.ravel(), prior=prior).x, image) < 0.3


@given(
    st.sampled_from([*NAMED.values(), imaging.Wavelet("bior2.2")]),
    st.lists(st.integers(2, 9), min_size=1, max_size=3),
    st.booleans(),
)
def test_frames_have_true_adjoints(prior, shape, complex_):
    rng, frame = np.random.default_rng(0), prior.frame(tuple(shape))
    x, c = (normal(rng, (2, size), complex_) for size in frame.shape[::-1])
    assert np.vdot(c, frame.apply(x)) == pytest.approx(np.vdot(frame.apply_adjoint(c), x))
    matrix, weights = frame.toarray(), rng.random(frame.output_shape)
    weighted = matrix.conj().T @ (weights.reshape(-1, 1) * matrix)
    assert frame.gram(x, weights) == pytest.approx(x @ weighted.T)
    assert frame.energies(x).ravel() == pytest.approx(np.mean(abs(x @ matrix.T) ** 2, axis=0))
    if (diagonal := frame.gram_diagonal(weights)).ndim:
        assert diagonal.ravel() == pytest.approx(weighted.diagonal())


def test_tv_is_the_minimiser_that_cvxpy_finds():
    import cvxpy as cp

    image, mask = PHOTO[100:116, :16], masks.uniform((16, 16), 0.4, rng=0)
    X = cp.Variable((16, 16))
    variation = cp.sum(cp.abs(cp.diff(X, axis=0))) + cp.sum(cp.abs(cp.diff(X, axis=1)))
    least = cp.Problem(cp.Minimize(variation), [X[mask] == image[mask]]).solve()
    X.value = reconstruct(mask, image, prior="anisotropic_tv").x
    assert variation.value == pytest.approx(least, rel=0.01)


@pytest.mark.parametrize(
    ("lines", "samples", "p", "bound"), [(22, 5481, 1, 1e-6), (10, 2521, 0.5, 1e-3)]
)
def test_phantom(lines, samples, p, bound):
    image, A = imaging.shepp_logan(), operators.Fourier(masks.radial(256, lines=lines))
    assert A.shape[0] == samples
    result = reconstruct(A, A @ image.ravel(), prior="tv", p=p, real=True)
    assert result.noise_std == 0
    assert error(result.x, image) < bound


def test_whole_k_space_and_a_uint8_mask():
    image = PHOTO[:60, :70]
    A, y, _ = scan(image)
    whole = np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(image), norm="ortho")) * A.mask
    expected = reconstruct(A, y).x
    assert error(reconstruct(operators.Fourier(A.mask.astype(np.uint8)), whole).x, expected) < 1e-5
    assert error(reconstruct(255 * A.mask.astype(np.uint8), whole).x, expected) < 1e-5


def test_bad_masks_are_named():
    mask = masks.variable_density((40, 50), 0.3, rng=0)
    with pytest.raises(ValueError, match="not centred"):
        reconstruct(operators.Fourier(np.fft.ifftshift(mask)), np.ones(600))
    mask[20, 25] = False
    with pytest.raises(ValueError, match="lacks the zero frequency"):
        reconstruct(operators.Fourier(mask), np.ones(599))


@given(
    st.sampled_from([masks.uniform, masks.variable_density, masks.cartesian, masks.radial]),
    st.integers(1, 70),
    st.integers(1, 70),
    st.floats(0.01, 1),
)
def test_masks_keep_exactly_the_rate_and_the_centre(draw, height, width, rate):
    mask = draw((height, width), rate)
    assert mask.sum() == max(round(rate * (height * width)), 1)
    assert mask[height // 2, width // 2]


def test_colour_inpainting_ignores_what_is_missing():
    image = np.stack([PHOTO[:80, :90] ** power for power in (0.7, 1, 1.5)], axis=-1)
    mask = masks.uniform((80, 90), 0.5, rng=0)
    x = reconstruct(mask, np.where(mask[..., None], image, np.nan)).x
    assert x[mask] == pytest.approx(image[mask])
    nearest = ndimage.distance_transform_edt(~mask, return_indices=True)[1]
    assert psnr(image, x) > psnr(image, image[*nearest]) + 3


def test_noise_is_removed_and_signs_are_kept():
    image = imaging.shepp_logan(96)
    A, y, _ = scan(image, 0.5)
    y = y + 0.03 * ensembles.LAWS["complex"](np.random.default_rng(0), y.size)
    result = reconstruct(A, y, noise_std=0.03, nonneg=True)
    assert result.x.min() >= 0
    with pytest.warns(ConvergenceWarning):
        exact = reconstruct(A, y, noise_std=0, real=True)
    assert psnr(image, result.x) > psnr(image, exact.x) + 3
    assert result.residual_norm == pytest.approx(0.03 * np.sqrt(y.size), rel=0.3)


@pytest.mark.parametrize("noise", [0, 0.003])
@pytest.mark.parametrize("mode", ["same", "wrap"])
def test_deblurring(mode, noise):
    image, bell = PHOTO[100:164, :64], np.exp(-(np.arange(-3, 4) ** 2) / 3)
    A = operators.Convolution(np.outer(bell, bell) / bell.sum() ** 2, image.shape, mode)
    blurred = (A @ image.ravel()).reshape(image.shape) + noise * normal(
        np.random.default_rng(0), image.shape
    )
    assert psnr(image, reconstruct(A, blurred, noise_std=noise).x) > psnr(image, blurred) + 3


def test_single_pixel_patterns_as_a_matrix_or_functions():
    image = PHOTO[:96:3, :96:3]
    M = np.random.default_rng(0).random((500, 1024)) < 0.5
    for A in (M, operators.from_functions(M.__matmul__, M.T.__matmul__, M.shape)):
        assert error(reconstruct(A, M @ image.ravel(), shape=image.shape).x, image) < 0.15


def test_a_complex_volume():
    grid = np.ix_(*(np.linspace(-1, 1, n) for n in (20, 24, 17)))
    volume = (sum(axis**2 for axis in grid) < 0.6) * np.exp(1j * grid[0])
    A, y, filled = scan(volume)
    assert psnr(volume, reconstruct(A, y).x) > psnr(volume, filled) + 6


@pytest.mark.parametrize("level", [0, 3])
def test_a_flat_image(level):
    assert reconstruct(*scan(np.full((16, 16), level))[:2]).x == pytest.approx(level, abs=1e-6)


def from_random_samples(signal):
    mask = masks.uniform(signal.size, 0.3, rng=0)
    straight = np.interp(np.arange(signal.size), np.flatnonzero(mask), signal[mask])
    return error(reconstruct(mask, signal).x, signal) / error(straight, signal)


def test_ecg_from_random_samples():
    assert from_random_samples(pywt.data.ecg() * 1.0) < 0.7


def test_guitar_from_random_samples(data):
    assert (
        from_random_samples(scipy.io.wavfile.read(data / "sparco/prob401_Guitar.wav")[1] * 1.0)
        < 0.4
    )
