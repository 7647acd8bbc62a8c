"""The size and place of each lesion."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from probseg.space import Grid, Image, LabelMap, bounding_box


def _diameter(points: np.ndarray) -> float:
    """The largest distance between two points. Only the extremes along many directions can be its ends."""
    directions = np.random.default_rng(0).normal(size=(3, 128))
    ends = points[
        np.unique([pick(points @ direction) for direction in directions.T for pick in (np.argmin, np.argmax)])
    ]
    return float(np.linalg.norm(ends[:, None] - ends, axis=-1).max())


def measure(piece: np.ndarray, grid: Grid) -> dict[str, float]:
    """A region's volume, its longest diameter from face to face, and its centre in RAS millimetres."""
    from scipy import ndimage

    def places(voxels: np.ndarray) -> np.ndarray:
        return np.argwhere(voxels) @ grid.affine[:3, :3].T + grid.affine[:3, 3]

    centre = grid.affine @ [*ndimage.center_of_mass(piece), 1]
    return {
        "volume_ml": int(piece.sum()) * grid.voxel_size / 1000,
        "diameter_mm": _diameter(places(piece & ~ndimage.binary_erosion(piece))) + float(grid.spacing.min()),
        **dict(zip(("x_mm", "y_mm", "z_mm"), centre[:3].tolist(), strict=True)),
    }


def pieces(marked: np.ndarray) -> Iterator[tuple[tuple[slice, ...], np.ndarray]]:
    """The box of each connected region, and the region within it. Voxels that share a corner are connected."""
    from scipy import ndimage

    if not marked.any():
        return
    outer = bounding_box(marked)
    numbers, _ = ndimage.label(marked[outer], np.ones((3, 3, 3)))
    for number, inner in enumerate(ndimage.find_objects(numbers), 1):
        box = tuple(slice(a.start + b.start, a.start + b.stop) for a, b in zip(outer, inner, strict=True))
        yield box, numbers[inner] == number


def lesion_table(labels: LabelMap, probabilities: Image, names: Iterable[str]) -> list[dict[str, Any]]:
    """A row for each lesion of the named classes, the largest first."""
    values = {name: value for value, name in labels.names.items()}
    rows: list[dict[str, Any]] = [
        {
            "class": name,
            **measure(piece, labels.grid[box]),
            "probability": float(probabilities.channel(name)[box][piece].mean()),
        }
        for name in names
        for box, piece in pieces(labels.data == values[name])
    ]
    return [{"lesion": rank, **row} for rank, row in enumerate(sorted(rows, key=lambda row: -row["volume_ml"]), 1)]
