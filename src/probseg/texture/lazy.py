"""Texture maps of a Dask array, as a Dask array."""

from typing import Any

import numpy as np

from probseg import io
from probseg.errors import InputError
from probseg.space import Grid, Image, LabelMap, align
from probseg.texture.binning import survey
from probseg.texture.geometry import as_zyx, features_last, window
from probseg.texture.options import MapOptions
from probseg.texture.plan import Plan, boxes, make_plan

MAX_CHUNK_BYTES = 1 << 28  # of maps, which are up to a hundred times the size of their input


def is_lazy(source: Any) -> bool:
    """Whether `source` is a Dask array, or an image or label map that holds one."""
    return hasattr(source.data if isinstance(source, Image | LabelMap) else source, "__dask_graph__")


def _array(source: Any) -> Any:
    array = source.data if isinstance(source, Image | LabelMap) else source
    if np.isnan(array.shape).any():
        raise InputError("The Dask array's shape is not known; call its compute_chunk_sizes() first.")
    return array


def lazy_maps(source: Any, mask: Any, options: MapOptions) -> Any:
    """Nothing is read until the result is computed. Without a fixed range, that begins with a pass over the image."""
    import dask
    import dask.array as da

    values = _array(source)
    grid = source.grid if isinstance(source, Image | LabelMap) else Grid.regular(values.shape)
    if values.shape != grid.shape or values.dtype.kind not in "biuf":
        raise InputError(f"Texture needs one real number per voxel, but the array is {values.shape} {values.dtype}.")
    reach = np.minimum(window(options, grid)[0][::-1][: grid.ndim], np.subtract(grid.shape, 1))
    if np.prod(values.chunksize) * (per_voxel := 4 * len(options.features)) > MAX_CHUNK_BYTES:
        values = values.rechunk("auto", block_size_limit=MAX_CHUNK_BYTES // per_voxel * values.itemsize)
    arrays = [values] if mask is None else [values, _lazy_mask(mask, grid, values.chunks)]
    if options.range:
        plan = dask.delayed(make_plan(options, grid, None), traverse=False)
    else:
        chunks = zip(*(array.to_delayed().ravel() for array in arrays), strict=True)
        plan = dask.delayed(make_plan)(options, grid, [dask.delayed(survey)(*chunk) for chunk in chunks])
    grown = [da.overlap.overlap(array, tuple(map(int, reach)), "none") for array in arrays]
    cores = [
        tuple(int(length - depth * ((at > 0) + (at < len(lengths) - 1))) for at, length in enumerate(lengths))
        for lengths, depth in zip(grown[0].chunks, reach, strict=True)
    ]
    features = (len(options.features),)
    shape = {"chunks": (*cores, features), "new_axis": grid.ndim, "meta": np.empty((0,) * (grid.ndim + 1), np.float32)}
    return da.map_blocks(_chunk, *grown, plan=plan, reach=reach, cores=cores, **shape).rechunk(
        (*values.chunks, features)
    )


def _lazy_mask(mask: Any, grid: Grid, chunks: Any) -> Any:
    import dask.array as da

    if not is_lazy(mask):
        return da.from_array(io.load_mask(mask, grid), chunks)
    array = _array(align(mask, grid) if hasattr(mask, "grid") else mask)
    if array.shape != grid.shape:
        raise InputError(f"The mask's shape is {array.shape} but the image's is {grid.shape}; give one of that size.")
    return array.map_blocks(_marked, meta=np.empty((0,) * grid.ndim, bool)).rechunk(chunks)


def _marked(labels: np.ndarray) -> np.ndarray:
    """A chunk of a mask, read by the rules for any other mask."""
    return io.load_labels(labels, Grid.regular(labels.shape), what="mask").data != 0


def _chunk(*arrays: np.ndarray, plan: Plan, reach: np.ndarray, cores: Any, block_id: Any = None) -> np.ndarray:
    """The maps of a chunk that has been grown by `reach` wherever it has a neighbour."""
    ndim = len(reach)
    place = block_id[:ndim]
    start = np.pad(reach * (np.array(place) > 0), (0, 3 - ndim))[::-1]
    shape = (*(lengths[at] for lengths, at in zip(cores, place, strict=True)), 1)[2::-1]
    values, mask = as_zyx(arrays[0]), as_zyx(arrays[1]) if arrays[1:] else None
    out = np.zeros((len(plan.options.features), *shape), np.float32)
    for box in boxes(shape):
        moved = tuple(slice(part.start + shift, part.stop + shift) for part, shift in zip(box, start, strict=True))
        plan.fill(values, mask, moved, out, start)
    return features_last(out, ndim)
