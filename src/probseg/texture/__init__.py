"""Haralick texture: maps round every voxel, features of whole regions, and models that segment by them."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
