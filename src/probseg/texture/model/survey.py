"""The first look at each training case: its classes, what they touch, and its intensities."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from probseg import progress
from probseg.cluster import distribute
from probseg.errors import InputError
from probseg.io import Case, load_labels, load_mask
from probseg.space import Image, LabelMap, bounding_box, fingerprint
from probseg.texture.model.intensity import load_scan, modality_of, thinned

T = TypeVar("T")
R = TypeVar("R")

MOST_CLASSES = 64


@dataclass(frozen=True)
class Survey:
    """Volumes are in cubic millimetres; `contacts` counts the voxel faces between two label values, both ways."""

    volumes: Mapping[int, float]
    contacts: Counter[tuple[int, int]]
    names: Mapping[int, str]
    modality: str
    extremes: tuple[float, float]
    labelled_range: tuple[float, float]
    finest_spacing: float
    box_volume: float
    fingerprint: str


@contextmanager
def naming(case: Case) -> Iterator[None]:
    """Say which case an error is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"Case {case.id}: {error}") from None


def each_case(function: Callable[[T], R], items: Sequence[T], stage: str) -> Iterator[R]:
    """`function` of every item, on the workers if there are any."""
    for done, result in enumerate(distribute(function, items), 1):
        progress.step(stage, done, len(items))
        yield result


def load_case(case: Case, names: Mapping[int, str]) -> tuple[Image, LabelMap, np.ndarray | None]:
    with naming(case):
        image, _ = load_scan(case.image)
        mask = None if case.mask is None else load_mask(case.mask, image)
        return image, load_labels(case.labels, image, names=names), mask


def _contacts(labels: np.ndarray, mask: np.ndarray | None) -> Counter[tuple[int, int]]:
    contacts: Counter[tuple[int, int]] = Counter()
    for axis in range(3):
        ahead, behind = ((slice(None),) * axis + (part,) for part in (slice(1, None), slice(-1)))
        differ = labels[ahead] != labels[behind]
        if mask is not None:
            differ &= mask[ahead] & mask[behind]
        pairs = Counter(zip(labels[ahead][differ].tolist(), labels[behind][differ].tolist(), strict=True))
        contacts += pairs + Counter({(b, a): count for (a, b), count in pairs.items()})
    return contacts


def survey(names: Mapping[int, str], unlabelled: int | None, case: Case) -> Survey:
    image, labels, mask = load_case(case, names)
    inside = labels.data.ravel("K") if mask is None else labels.data[mask]
    marked = inside[inside != 0]
    values, counts = np.unique(marked, return_counts=True)
    if len(values) > MOST_CLASSES:
        raise InputError(
            f"Case {case.id}: its labels have {len(values)} values, over the limit of {MOST_CLASSES} classes; "
            "check that the image and labels columns are not swapped."
        )
    sizes = {0: inside.size - marked.size} | dict(zip(values.tolist(), counts.tolist(), strict=True))
    sample, sample_labels = thinned(image.data), thinned(labels.data)
    of_classes = sample[(sample_labels != 0) & (sample_labels != unlabelled)]
    box = image.grid if mask is None else image.grid[bounding_box(mask)]
    return Survey(
        {value: size * image.grid.voxel_size for value, size in sizes.items() if size and value != unlabelled},
        _contacts(labels.data, mask),
        labels.names,
        modality_of(image),
        (float(image.data.min()), float(image.data.max())),
        tuple(np.percentile(of_classes, [2, 98]).tolist()) if of_classes.size else (0.0, 0.0),
        float(image.grid.spacing.min()),
        float(np.prod(box.shape)) * box.voxel_size,
        fingerprint(image),
    )
