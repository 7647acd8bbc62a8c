"""Listing and changing the values of labels in one pass, however many there are: they come in long runs."""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from probseg.io.assembly import compact


def _runs(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, Literal["C", "F"]]:
    """The value and length of each run, in the order of the array's memory."""
    order: Literal["C", "F"] = "F" if abs(labels.strides[0]) < abs(labels.strides[-1]) else "C"
    flat = labels.ravel(order)
    starts = np.append(0, np.flatnonzero(flat[1:] != flat[:-1]) + 1)
    return flat[starts], np.diff(starts, append=flat.size), order


def used_values(labels: np.ndarray) -> list[int]:
    """All but 0, in ascending order."""
    return [value for value in np.unique(_runs(labels)[0]).tolist() if value]


def renumbered(labels: np.ndarray, moves: Mapping[int, int], others: int | None = None) -> np.ndarray:
    """`labels` with each key of `moves` replaced by its value. The rest stay as they are, or become `others`."""
    values, lengths, order = _runs(labels)
    used, places = np.unique(values, return_inverse=True)
    table = np.array([moves.get(value, value if others is None else others) for value in used.tolist()])
    return np.repeat(compact(table)[places], lengths).reshape(labels.shape, order=order)
