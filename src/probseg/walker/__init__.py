"""The random walker: each voxel takes the class whose seeds a walk from it most likely meets first."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
