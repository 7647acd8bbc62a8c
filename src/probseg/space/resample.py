"""Interpolation: moving values onto another grid, through a transform if there is one."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from probseg.compiled import kernel
from probseg.errors import InputError
from probseg.parallel import map_blocks
from probseg.space.grid import Grid
from probseg.space.image import Image, LabelMap
from probseg.space.lattice import Gridded

BLOCK = 1 << 16
"""Voxels per block of work: their coordinates stay in the cache."""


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


@kernel(fastmath={"contract", "reassoc"})
def _weigh(source: np.ndarray, first: np.ndarray, count: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """out[a, m, b] = sum over t < count[m] of weights[m, t] * source[a, first[m] + t, b]."""
    width = source.shape[2]
    for a in range(source.shape[0]):
        for m in range(out.shape[1]):
            start = np.uint64(first[m])
            if width < 8:
                for b in range(width):
                    total = np.float32(0)
                    for t in range(count[m]):
                        total += weights[m, t] * source[a, start + np.uint64(t), b]
                    out[a, m, b] = total
                continue
            for b in range(width):
                out[a, m, b] = 0
            for t in range(count[m]):
                weight, row = weights[m, t], start + np.uint64(t)
                for b in range(width):
                    out[a, m, b] += weight * source[a, row, b]


def _average_along(data: np.ndarray, axis: int, weights: np.ndarray) -> np.ndarray:
    """Weighted means along an axis of a C-ordered float32 array. Each row of `weights` is one unbroken run."""
    first, count = (weights > 0).argmax(axis=1), (weights > 0).sum(axis=1)
    columns = np.minimum(first[:, None] + np.arange(count.max()), weights.shape[1] - 1)
    bands = (np.take_along_axis(weights, columns, axis=1) / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    source = data.reshape(int(np.prod(data.shape[:axis])), data.shape[axis], -1)
    out = np.empty((len(source), len(weights), source.shape[2]), np.float32)
    rows = max(1, 16 * BLOCK // source[0].size)
    map_blocks(lambda start, stop: _weigh(source[start:stop], first, count, bands, out[start:stop]), len(source), rows)
    return out.reshape(*data.shape[:axis], len(weights), *data.shape[axis + 1 :])


def _floats(data: np.ndarray) -> np.ndarray:
    return np.require(data, np.float32, ["C", "W", "A"])


def smooth(image: Image, sigma: float) -> Image:
    """A Gaussian blur of `sigma` millimetres, as float32. At the border the weights that remain sum to 1."""
    data = _floats(image.data)
    for axis, (length, step) in enumerate(zip(image.grid.shape, image.grid.spacing, strict=True)):
        if 3 * sigma >= step:
            distance = np.abs(np.arange(length) - np.arange(length)[:, None]) * step / sigma
            data = _average_along(data, axis, np.exp(-0.5 * distance**2) * (distance < 3.001))
    return replace(image, data=data)


def grid_at(grid: Grid, spacing: float | Sequence[float] | np.ndarray) -> Grid:
    """A grid that covers `grid`, with the same axes and centre but another spacing."""
    wanted = np.asarray(spacing, float).ravel()
    if wanted.size not in (1, grid.ndim) or not (np.isfinite(wanted) & (wanted > 0)).all():
        raise InputError(f"The spacing must be one positive number, or one per axis ({grid.ndim}), not {spacing}.")
    steps = wanted / grid.spacing
    shape = np.maximum(np.ceil(np.divide(grid.shape, steps) - 1e-3), 1)
    to_parent = np.eye(4)
    to_parent[range(grid.ndim), range(grid.ndim)] = steps
    to_parent[: grid.ndim, 3] = (np.subtract(grid.shape, 1) - (shape - 1) * steps) / 2
    return Grid(tuple(shape.astype(int)), grid.affine @ to_parent, grid.unit)


def _as_stored(image: Image) -> Image:
    """`image` as C-ordered float32, with its axes turned so that the copy, if any, reads memory in order."""
    ndim = image.grid.ndim
    order = sorted(range(ndim), key=lambda axis: -abs(image.data.strides[axis]))
    data = image.data.transpose(*order, *range(ndim, image.data.ndim))
    forward = tuple(slice(None, None, -1 if stride < 0 else 1) for stride in data.strides[:ndim])
    grid = Grid(data.shape[:ndim], image.grid.affine[:, [*order, *range(ndim, 4)]], image.grid.unit)
    return Image(_floats(data[forward]), grid[forward], image.channels)


def _area_averaged(image: Image, footprint: np.ndarray) -> Image:
    """Means over boxes of `footprint` voxels. Their grid may overhang the image, by less than half a box."""
    steps = np.where(footprint > 1.05, np.minimum(footprint, image.grid.shape), 1.0)
    coarse = grid_at(image.grid, image.grid.spacing * steps)
    data = image.data
    for axis in np.flatnonzero(steps > 1).tolist():
        length, boxes = image.grid.shape[axis], coarse.shape[axis]
        centres = (length - 1) / 2 + (np.arange(boxes) - (boxes - 1) / 2) * steps[axis]
        overlap = (steps[axis] + 1) / 2 - np.abs(centres[:, None] - np.arange(length))
        data = _average_along(data, axis, np.where(overlap > 1e-4, np.minimum(overlap, 1), 0))
    return Image(data, coarse, image.channels)


def _volume(image: Image) -> np.ndarray:
    return _floats(image.data).reshape(*(*image.grid.shape, 1)[:3], -1)


def sample(image: Image, indices: np.ndarray, fill: float | None = 0.0) -> np.ndarray:
    """Linear interpolation at fractional voxel `indices` (n x 3), a row per point and a column per channel.

    Beyond the outer voxels' faces the value is `fill`; with None the edge continues.
    """
    volume = _volume(image)
    out = np.empty((len(indices), volume.shape[3]), np.float32)
    reach, outside = (np.inf, np.nan) if fill is None else (0.5 + 1e-6, float(fill))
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
        values[(np.abs(indices - within) > 0.5 + 1e-6).any(axis=1)] = fill
    return values[:, None]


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
    to_source = np.linalg.inv(source.grid.affine) @ transform.matrix
    moves = transform.displacement
    if moves is not None:
        moves = replace(moves, data=_floats(moves.data @ to_source[:3, :3].T.astype(np.float32)))
    channels = value.data.shape[value.grid.ndim :]
    out = np.empty((int(np.prod(grid.shape)), int(np.prod(channels))), source.data.dtype)

    def fill_block(start: int, stop: int) -> None:
        indices = mapped_indices(grid, to_source @ grid.affine, start, stop)
        if moves is not None:
            indices += sample(
                moves, mapped_indices(grid, np.linalg.inv(moves.grid.affine) @ grid.affine, start, stop), None
            )
        out[start:stop] = (
            sample(source, indices, fill) if isinstance(source, Image) else _nearest(source, indices, fill)
        )

    map_blocks(fill_block, len(out), BLOCK)
    return replace(value, data=out.reshape(grid.shape + channels), grid=grid)
