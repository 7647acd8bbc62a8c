"""Which slices of a result are shown, and which way up."""

from dataclasses import dataclass

import numpy as np

from probseg.space import Grid, Image, LabelMap, bounding_box, canonical

MOST_SLICES = 24
LONGEST_SIDE = {2: 640, 3: 288}
ANATOMY = {2: ("Axial", "L", "R"), 1: ("Coronal", "L", "R"), 0: ("Sagittal", "P", "A")}


@dataclass(frozen=True)
class Plane:
    """Slices across `axis` (None for a 2-D image), with the sides' letters and the true width over height."""

    axis: int | None
    positions: tuple[int, ...]
    aspect: float
    title: str = ""
    left: str = ""
    right: str = ""

    @property
    def middle(self) -> int:
        return self.positions[len(self.positions) // 2]

    def cut(self, data: np.ndarray, position: int) -> np.ndarray:
        """One slice of upright data as rows on a screen, thinned to a size worth showing."""
        if self.axis is not None:
            data = data[(slice(None),) * self.axis + (position,)].swapaxes(0, 1)[::-1]
        longest = LONGEST_SIDE[2 if self.axis is None else 3]
        return data[:: -(-data.shape[0] // longest), :: -(-data.shape[1] // longest)]


def upright(value: Image | LabelMap) -> tuple[np.ndarray, Grid]:
    """A volume with its axes to the right, front and top; a 2-D image as it is."""
    turned = canonical(value) if value.grid.ndim == 3 else value  # type: ignore[type-var]
    return turned.data, turned.grid


def choose_planes(labels: LabelMap) -> list[Plane]:
    """Three planes whose slices span what is labelled, or the one plane of a 2-D image."""
    data, grid = upright(labels)
    extent = grid.spacing * grid.shape
    if grid.ndim == 2:
        return [Plane(None, (0,), extent[1] / extent[0])]
    labelled = data != 0
    box = bounding_box(labelled) if labelled.any() else tuple(slice(0, length) for length in grid.shape)
    planes = []
    for axis, anatomy in ANATOMY.items():
        positions = np.unique(np.linspace(box[axis].start, box[axis].stop - 1, MOST_SLICES).round().astype(int))
        width, height = np.delete(extent, axis)
        words = anatomy if grid.unit == "mm" else (f"Across axis {axis}", "", "")
        planes.append(Plane(axis, tuple(positions.tolist()), width / height, *words))
    return planes
