"""Which slices of a result are shown, and which way up."""

from dataclasses import dataclass

import numpy as np

from probseg.space import Grid, Image, LabelMap, bounding_box, canonical

MOST_SLICES = 24
LONGEST_SIDE = {2: 640, 3: 288}
ANATOMY = {2: ("Axial", "L", "R"), 1: ("Coronal", "L", "R"), 0: ("Sagittal", "P", "A")}


@dataclass(frozen=True)
class Plane:
    """Slices across `axis` (None for a 2-D image), with the sides' letters and the true `width` and `height`.

    `best` is the position to show first, and `window` the part of each slice that is shown.
    """

    axis: int | None
    positions: tuple[int, ...]
    best: int
    width: float
    height: float
    title: str = ""
    left: str = ""
    right: str = ""
    window: tuple[slice, ...] = (slice(None), slice(None))

    @property
    def aspect(self) -> float:
        return self.width / self.height

    def cut(self, data: np.ndarray, position: int) -> np.ndarray:
        """One slice of upright data as rows on a screen, thinned to a size worth showing."""
        if self.axis is not None:
            data = data[(slice(None),) * self.axis + (position,)][self.window].swapaxes(0, 1)[::-1]
        longest = LONGEST_SIDE[2 if self.axis is None else 3]
        return data[:: -(-data.shape[0] // longest), :: -(-data.shape[1] // longest)]


def upright(value: Image | LabelMap) -> tuple[np.ndarray, Grid]:
    """A volume with its axes to the right, front and top; a 2-D image as it is."""
    turned = canonical(value) if value.grid.ndim == 3 else value  # type: ignore[type-var]
    return turned.data, turned.grid


def class_values(labels: LabelMap) -> list[int]:
    """The labels that get an outline. A page tells them apart by their place in this list, in one byte."""
    return sorted(value for value in labels.names if value != 0)[:255]


def is_brain(labels: LabelMap) -> bool:
    return labels.grid.ndim == 3 and {"gm", "wm"} <= {name.casefold() for name in labels.names.values()}


def _most_telling(data: np.ndarray, axis: int, positions: list[int], classes: list[int]) -> int:
    """The slice that shows the most of the most classes, a small class counting as much as a large one."""
    slices = np.array([data[(slice(None),) * axis + (position,)][::2, ::2] for position in positions])
    areas = np.array([np.count_nonzero(slices == value, axis=(1, 2)) for value in classes]).reshape(-1, len(positions))
    shown = np.sqrt(areas / np.maximum(areas.max(1, keepdims=True), 1)).sum(0)
    return positions[int(shown.argmax()) if shown.any() else len(positions) // 2]


def _around(part: slice, length: int) -> slice:
    """`part` with a margin, and at least half of `length`, so that a small class is seen in its place."""
    margin = max(length // 16, (length // 2 - part.stop + part.start + 1) // 2)
    return slice(max(part.start - margin, 0), min(part.stop + margin, length))


def choose_planes(labels: LabelMap, close_up: bool = False) -> list[Plane]:
    """Three planes whose slices span what is labelled, or the one plane of a 2-D image. A brain is always close up."""
    data, grid = upright(labels)
    if grid.ndim == 2:
        height, width = grid.spacing * grid.shape
        return [Plane(None, (0,), 0, width, height)]
    close_up = close_up or is_brain(labels)
    labelled = data != 0
    box = bounding_box(labelled) if labelled.any() else tuple(slice(0, length) for length in grid.shape)
    view = [
        _around(part, length) if close_up else slice(0, length) for part, length in zip(box, grid.shape, strict=True)
    ]
    extent, planes = grid.spacing * [part.stop - part.start for part in view], []
    for axis, anatomy in ANATOMY.items():
        positions = np.unique(np.linspace(box[axis].start, box[axis].stop - 1, MOST_SLICES).round().astype(int))
        width, height = np.delete(extent, axis)
        words = anatomy if grid.unit == "mm" else (f"Across axis {axis}", "", "")
        best = _most_telling(data, axis, positions.tolist(), class_values(labels))
        window = (*view[:axis], *view[axis + 1 :])
        planes.append(Plane(axis, tuple(positions.tolist()), best, width, height, *words, window))
    return planes
