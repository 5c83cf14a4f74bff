"""Compressed sensing by iteratively reweighted least squares.

Names are listed in ``__init__.pyi`` and load on first use, so that importing is quick.
"""

import lazy_loader

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__.remove("estimators")  # a star import must work without scikit-learn
