"""Signals, images and volumes from incomplete measurements."""

from sparsirls.imaging import masks
from sparsirls.imaging.pictures import psnr, shepp_logan
from sparsirls.imaging.priors import DCT, TV, Analysis, Patches, Prior, Undecimated, Wavelet
from sparsirls.imaging.reconstruction import reconstruct

__all__ = [
    "DCT",
    "TV",
    "Analysis",
    "Patches",
    "Prior",
    "Undecimated",
    "Wavelet",
    "masks",
    "psnr",
    "reconstruct",
    "shepp_logan",
]
