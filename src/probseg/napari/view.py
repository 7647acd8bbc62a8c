"""Between a grid's axes and the viewer's. Voxels are turned and flipped, never interpolated.

napari cuts only along its own axes, so a scan is shown in its own slices, which is also where one can paint.
"""

from typing import Any

import numpy as np

from probseg.space import Grid, Image, align, canonical

TO_RAS = -np.eye(3)[::-1]
"""The viewer's axes run to the feet, the back and the left. This is the one order in which all three planes are
upright and a 3-D view is not mirrored."""
AXIS_LABELS = ("feet", "back", "left")
"""At the tips of the canvas's arrows, which have room for one short word."""


def _is_scan(grid: Grid) -> bool:
    return grid.ndim == 3 and grid.unit == "mm"


def turned(data: np.ndarray, grid: Grid) -> Image:
    """A view of `data`, which is on `grid` and may have channels, with the viewer's axes."""
    image = Image(data, grid, ("",) * data.shape[-1] if data.ndim > grid.ndim else ())
    if not _is_scan(grid):
        return image
    upright = canonical(image)
    swapped = upright.grid.transposed((2, 1, 0))
    return Image(upright.data.swapaxes(0, 2)[::-1, ::-1, ::-1], swapped[(slice(None, None, -1),) * 3], image.channels)


def _viewed(grid: Grid) -> Grid:
    return turned(np.broadcast_to(np.uint8(0), grid.shape), grid).grid


def view_shape(grid: Grid) -> tuple[int, ...]:
    return _viewed(grid).shape


def turned_back(data: np.ndarray, grid: Grid) -> np.ndarray:
    """The inverse of `turned`, and also a view."""
    return align(Image(data, _viewed(grid), ("",) * data.shape[-1] if data.ndim > grid.ndim else ()), grid).data


def view_indices(voxels: np.ndarray, grid: Grid) -> tuple[np.ndarray, ...]:
    """Where the grid's `voxels`, a row each, are in the turned array."""
    to_view = np.rint(np.linalg.solve(_viewed(grid).affine, grid.affine)).astype(int)
    return tuple((voxels @ to_view[: grid.ndim, : grid.ndim].T + to_view[: grid.ndim, 3]).T)


def placement(grid: Grid) -> dict[str, Any]:
    """A layer's scale, position and units.

    The position is measured along the grid's own axes. That is the true one unless the scan is oblique or sheared,
    and even then its crops and reordered copies lie exactly on it.
    """
    if grid.unit == "px":
        return {}
    viewed = _viewed(grid)
    placed: dict[str, Any] = {"scale": viewed.spacing, "units": ("mm",) * grid.ndim}
    if _is_scan(grid):
        placed["translate"] = np.linalg.solve(viewed.affine[:3, :3], viewed.affine[:3, 3]) * viewed.spacing
        placed["axis_labels"] = AXIS_LABELS
    return placed


def assumed_grid(shape: tuple[int, ...], scale: np.ndarray | None) -> Grid:
    """For a layer from another reader: it is taken to lie as probseg would show it. `scale` is in millimetres."""
    grid = Grid.regular(shape, None if scale is None else scale.tolist())
    if not _is_scan(grid):
        return grid
    affine = np.eye(4)
    affine[:3, :3] = TO_RAS * grid.spacing
    return Grid(shape, affine)
