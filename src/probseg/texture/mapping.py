"""Texture maps in memory."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from probseg import io
from probseg.parallel import map_threads
from probseg.space import Image
from probseg.texture.binning import Binning
from probseg.texture.geometry import as_zyx, features_last
from probseg.texture.lazy import is_lazy, lazy_maps
from probseg.texture.options import MapOptions
from probseg.texture.plan import boxes, prepare


@dataclass(frozen=True, eq=False, kw_only=True)
class TextureMaps(Image):
    """A float32 channel per feature. `provenance["options"]` repeats the run, with these same bins."""

    binning: Binning
    provenance: Mapping[str, Any] = field(repr=False)


def maps(image: io.Source, mask: io.Source | None = None, **options: Any) -> Any:
    """Co-occurrence features of the window round every voxel, on the image's grid; `options` are `MapOptions`.

    Windows are clipped at the border and the mask. Outside the mask, and where the image is not finite, maps are 0.

    Returns:
        `TextureMaps`, an image with a named channel per feature. For a Dask array, a lazy Dask array, features last.
    """
    settings = MapOptions.parse(options)
    if is_lazy(image):
        return lazy_maps(image, mask, settings)
    scan, inside, plan = prepare(image, mask, settings)
    values = as_zyx(scan.data)
    out = np.zeros((len(settings.features), *values.shape), np.float32)
    map_threads(lambda box: plan.fill(values, inside, box, out), boxes(values.shape), "Texture maps")
    data, record = features_last(out, scan.grid.ndim), plan.record(settings.features)
    return TextureMaps(data, scan.grid, settings.headings, name=scan.name, binning=plan.binning, provenance=record)
