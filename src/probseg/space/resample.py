"""Interpolation: moving values onto another grid, through a transform if there is one."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from probseg.compiled import kernel
from probseg.errors import InputError
from probseg.parallel import map_blocks
from probseg.space.grid import Grid
from probseg.space.image import Image, LabelMap, as_image
from probseg.space.lattice import Gridded
from probseg.space.separable import Bands, averaged, bands, floats, interpolated

BLOCK = 1 << 16
"""Voxels per block of work: their coordinates stay in the cache."""
FACE = 0.5 + 1e-6
"""How far, in voxels, an image reaches beyond its outer centres."""


@dataclass(frozen=True, eq=False)
class Transform:
    """Takes a point x of the target to `matrix @ (x + displacement(x))` in the source, all in RAS millimetres.

    `displacement` has three channels and lies on any grid of the target's space; beyond it, its edge continues.
    """

    matrix: np.ndarray = field(default_factory=lambda: np.eye(4))
    displacement: Image | None = None


@kernel(fastmath={"contract"})
def _interpolate(source: np.ndarray, points: np.ndarray, reach: float, fill: float, out: np.ndarray) -> None:
    nx, ny, nz, channels = source.shape
    flat = source.ravel()
    for n in range(points.shape[0]):
        x, y, z = points[n, 0], points[n, 1], points[n, 2]
        if not (-reach <= x <= nx - 1 + reach and -reach <= y <= ny - 1 + reach and -reach <= z <= nz - 1 + reach):
            for c in range(channels):
                out[n, c] = fill
            continue
        x, y, z = min(max(x, 0.0), nx - 1.0), min(max(y, 0.0), ny - 1.0), min(max(z, 0.0), nz - 1.0)
        i, j, k = int(x), int(y), int(z)
        u, v, w = np.float32(x - i), np.float32(y - j), np.float32(z - k)
        # A neighbour of weight 0 is not read, so that the edge is safe and NaN spreads no further than it must.
        di = np.uint64(ny * nz * channels if u > 0 else 0)
        dj = np.uint64(nz * channels if v > 0 else 0)
        dk = np.uint64(channels if w > 0 else 0)
        first = ((i * ny + j) * nz + k) * channels
        for c in range(channels):
            at = np.uint64(first + c)
            a = flat[at] + w * (flat[at + dk] - flat[at])
            b = flat[at + dj] + w * (flat[at + dj + dk] - flat[at + dj])
            near = a + v * (b - a)
            at += di
            a = flat[at] + w * (flat[at + dk] - flat[at])
            b = flat[at + dj] + w * (flat[at + dj + dk] - flat[at + dj])
            out[n, c] = near + u * (a + v * (b - a) - near)


@kernel
def _map_indices(matrix: np.ndarray, ny: int, nz: int, start: int, out: np.ndarray) -> None:
    i, j, k = start // (ny * nz), start // nz % ny, start % nz
    for n in range(out.shape[0]):
        for axis in range(3):
            out[n, axis] = matrix[axis, 0] * i + matrix[axis, 1] * j + matrix[axis, 2] * k + matrix[axis, 3]
        k += 1
        if k == nz:
            j, k = j + 1, 0
            if j == ny:
                i, j = i + 1, 0


def smooth(image: Image, sigma: float) -> Image:
    """A Gaussian blur of `sigma` millimetres, as float32. At the border the weights that remain sum to 1."""
    data = floats(image.data)
    for axis, (length, width) in enumerate(zip(image.grid.shape, sigma / image.grid.spacing, strict=True)):
        if 3.001 * width > 1:
            data = averaged(data, axis, _gaussians(length, width))
    return replace(image, data=data)


def blurred(values: np.ndarray, grid: Grid, sigma: float) -> np.ndarray:
    """`smooth` for bare `values` on `grid`, with or without channels."""
    return smooth(as_image(values, grid), sigma).data


def _gaussians(length: int, width: float) -> Bands:
    return bands(np.arange(length), length, 3.001 * width, lambda distance: np.exp(-0.5 * (distance / width) ** 2))


def _boxes(length: int, count: int, width: float) -> Bands:
    """`count` boxes side by side, centred on an axis of this `length`."""
    centres, reach = (length - 1) / 2 + (np.arange(count) - (count - 1) / 2) * width, (width + 1) / 2
    return bands(centres, length, reach - 1e-4, lambda distance: np.minimum(reach - distance, 1))


def grid_at(grid: Grid, spacing: float | Sequence[float] | np.ndarray) -> Grid:
    """A grid that covers `grid`, with the same axes and centre but another spacing."""
    wanted = np.asarray(spacing, float).ravel()
    if wanted.size not in (1, grid.ndim) or not (np.isfinite(wanted) & (wanted > 0)).all():
        raise InputError(f"The spacing must be one positive number, or one per axis ({grid.ndim}), not {spacing}.")
    steps = wanted / grid.spacing
    shape = np.maximum(np.ceil(np.divide(grid.shape, steps) - 1e-3), 1)
    return grid.stepped((np.subtract(grid.shape, 1) - (shape - 1) * steps) / 2, shape, steps)


def _as_stored(image: Image) -> Image:
    """A view of `image` whose axes are turned so that C order reads its memory from start to end."""
    ndim = image.grid.ndim
    order = sorted(range(ndim), key=lambda axis: -abs(image.data.strides[axis]))
    data = image.data.transpose(*order, *range(ndim, image.data.ndim))
    forward = tuple(slice(None, None, -1 if stride < 0 else 1) for stride in data.strides[:ndim])
    return Image(data[forward], image.grid.transposed(order)[forward], image.channels)


def _area_averaged(image: Image, footprint: np.ndarray) -> Image:
    """Means over boxes of `footprint` voxels. Their grid may overhang the image, by less than half a box."""
    steps = np.where(footprint > 1.05, np.minimum(footprint, image.grid.shape), 1.0)
    coarse = grid_at(image.grid, image.grid.spacing * steps)
    data = image.data
    for axis in np.flatnonzero(steps > 1).tolist():
        data = averaged(data, axis, _boxes(image.grid.shape[axis], coarse.shape[axis], steps[axis]))
    return Image(data, coarse, image.channels)


def sample(image: Image, indices: np.ndarray, fill: float | None = 0.0) -> np.ndarray:
    """Linear interpolation at fractional voxel `indices` (n x 3), a row per point and a column per channel.

    Beyond the outer voxels' faces the value is `fill`; with None the edge continues.
    """
    volume = floats(image.data).reshape(*(*image.grid.shape, 1)[:3], -1)
    out = np.empty((len(indices), volume.shape[3]), np.float32)
    reach, outside = (np.inf, np.nan) if fill is None else (FACE, float(fill))
    _interpolate(volume, np.require(indices, float, ["C", "W", "A"]), reach, outside, out)
    return out


def mapped_indices(grid: Grid, matrix: np.ndarray, start: int = 0, stop: int | None = None) -> np.ndarray:
    """`matrix` (4 x 4) applied to the indices of a run of the grid's voxels, in C order: n x 3."""
    out = np.empty(((int(np.prod(grid.shape)) if stop is None else stop) - start, 3))
    _map_indices(np.array(matrix, float, order="C"), grid.shape[1], (*grid.shape, 1)[2], start, out)
    return out


def _nearest(labels: LabelMap, indices: np.ndarray, fill: float | None) -> np.ndarray:
    data = np.atleast_3d(labels.data)
    nearest = np.floor(indices + 0.5).astype(np.intp)
    within = np.clip(nearest, 0, np.subtract(data.shape, 1))
    values = data[within[:, 0], within[:, 1], within[:, 2]]
    if fill is not None:
        values[(np.abs(indices - within) > FACE).any(axis=1)] = fill
    return values[:, None]


def _parallel_axes(to_source: np.ndarray, grid: Grid) -> list[int] | None:
    """For each axis of `grid`, the source's axis that it runs along, if all three do to a millionth of a voxel."""
    drifts = np.abs(to_source[:3, :3])
    order = drifts.argmax(axis=0).tolist()
    drifts[order, range(3)] = 0
    return order if len(set(order)) == 3 and (drifts * grid.shape).max() < 1e-6 else None


def _axis_by_axis(
    source: Image | LabelMap, grid: Grid, to_source: np.ndarray, order: list[int], fill: float | None
) -> np.ndarray:
    data = source.data.transpose(*order, *range(3, source.data.ndim))
    places = [to_source[old, 3] + to_source[old, new] * np.arange(grid.shape[new]) for new, old in enumerate(order)]
    if isinstance(source, Image):
        out = interpolated(data, places)
    else:
        nearest = (np.clip(each + 0.5, 0, length - 1) for each, length in zip(places, data.shape, strict=True))
        out = np.ascontiguousarray(data[np.ix_(*(each.astype(np.intp) for each in nearest))])
    if fill is not None:
        for axis, each in enumerate(places):
            out.swapaxes(0, axis)[(each < -FACE) | (each > data.shape[axis] - 1 + FACE)] = fill
    return out


def _point_by_point(source: Image | LabelMap, grid: Grid, transform: Transform, fill: float | None) -> np.ndarray:
    to_source = np.linalg.inv(source.grid.affine) @ transform.matrix
    moves = transform.displacement
    if moves is not None:
        moves = replace(moves, data=floats(moves.data @ to_source[:3, :3].T.astype(np.float32)))
    if isinstance(source, Image):
        source = replace(source, data=floats(source.data))
    channels = source.data.shape[source.grid.ndim :]
    out = np.empty((int(np.prod(grid.shape)), int(np.prod(channels))), source.data.dtype)

    def fill_block(start: int, stop: int) -> None:
        indices = mapped_indices(grid, to_source @ grid.affine, start, stop)
        if moves is not None:
            in_moves = mapped_indices(grid, np.linalg.inv(moves.grid.affine) @ grid.affine, start, stop)
            indices += sample(moves, in_moves, None)
        out[start:stop] = (
            sample(source, indices, fill) if isinstance(source, Image) else _nearest(source, indices, fill)
        )

    map_blocks(fill_block, len(out), BLOCK)
    return out.reshape(grid.shape + channels)


def resample(
    value: Gridded, grid: Grid, transform: Transform | None = None, *, fill: float | None = 0.0, antialias: bool = True
) -> Gridded:
    """`value` on `grid`: an image linearly, as float32, and labels by their nearest voxel.

    With `antialias`, an image that shrinks is first averaged over boxes the size of the new voxels. Where `value`
    has no voxels the result is `fill`; with None its edge continues.
    """
    transform = transform or Transform()
    source: Image | LabelMap = value
    if isinstance(source, Image):
        source = _as_stored(source)
        steps = (np.linalg.inv(source.grid.affine) @ transform.matrix @ grid.affine)[: source.grid.ndim, : grid.ndim]
        source = _area_averaged(source, np.linalg.norm(steps, axis=1)) if antialias else source
    to_source = np.linalg.inv(source.grid.affine) @ transform.matrix @ grid.affine
    unwarped_volume = transform.displacement is None and source.grid.ndim == grid.ndim == 3
    if unwarped_volume and (order := _parallel_axes(to_source, grid)):
        return replace(value, data=_axis_by_axis(source, grid, to_source, order, fill), grid=grid)
    return replace(value, data=_point_by_point(source, grid, transform, fill), grid=grid)
