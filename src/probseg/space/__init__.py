"""Where voxels are: grids, and the images and label maps that lie on them."""

from probseg.space.grid import Grid
from probseg.space.image import Image, LabelMap, as_image, fingerprint, sparsely
from probseg.space.lattice import align, bounding_box, canonical

__all__ = ["Grid", "Image", "LabelMap", "align", "as_image", "bounding_box", "canonical", "fingerprint", "sparsely"]
