"""Probabilistic medical image segmentation on an ordinary CPU. For research, not diagnosis."""

import lazy_loader

# Names resolve on first use, from __init__.pyi, so that `import probseg` and `probseg --help` stay quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
