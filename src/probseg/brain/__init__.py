"""Brain MR: grey matter, white matter and CSF, with the bias field and partial-volume fractions."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
