"""Skin lesions in photographs: a learned probability, seeds from its histogram, and the random walker."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
