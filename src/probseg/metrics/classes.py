"""Which label of a result stands for which label of the truth."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from probseg.errors import InputError, warn
from probseg.space import LabelMap

MOST_CLASSES = 500
MOST_UNKNOWN = 64
WHITE = {255, 65535}
"""Pictures store a mask's 1 as one of these."""


def _each(**values: tuple[int, ...]) -> dict[int, str]:
    return {value: name for name, group in values.items() for value in group}


CONVENTIONS: Mapping[str, Mapping[int, str]] = {
    "bids": _each(GM=(1,), WM=(2,), CSF=(3,), lesion=(7,)),
    "fast": _each(CSF=(1,), GM=(2,), WM=(3,)),
    # The values of aseg.mgz. The brain stem (16) is mixed, and is counted as white matter.
    "freesurfer": _each(
        GM=(3, 42, 8, 47, 10, 49, 11, 50, 12, 51, 13, 52, 17, 53, 18, 54, 26, 58, 28, 60),
        WM=(2, 41, 7, 46, 16, 77, 251, 252, 253, 254, 255),
        CSF=(4, 43, 5, 44, 14, 15, 24),
    ),
}


@dataclass(frozen=True)
class Pair:
    """One class, and the values that stand for it on each side."""

    name: str
    found: tuple[int, ...]
    truth: tuple[int, ...]


def _present(labels: LabelMap) -> set[int]:
    data = labels.data.ravel("K")
    run_starts = np.append(data[1:][data[1:] != data[:-1]], data[0])  # far fewer to sort than voxels
    values = set(np.unique(run_starts).tolist()) - {0}
    if len(values) > MOST_CLASSES:
        raise InputError(f"The labels have {len(values)} different values, like an image; give a label map.")
    return values


def _key(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def _by_name(labels: LabelMap) -> dict[str, tuple[int, ...]]:
    groups: dict[str, tuple[int, ...]] = {}
    for value, name in labels.names.items():
        if value != 0:
            groups[_key(name)] = (*groups.get(_key(name), ()), value)
    return groups


def _unnamed(labels: LabelMap) -> bool:
    return all(value == 0 or _key(name).removeprefix("label") == str(value) for value, name in labels.names.items())


def pair_classes(found: LabelMap, truth: LabelMap) -> list[Pair]:
    """Classes pair by name when both sides have names, and otherwise by value. Two binary masks always pair."""
    if not (_unnamed(found) or _unnamed(truth)):
        ours, theirs = _by_name(found), _by_name(truth)
        pairs = [Pair(found.names[values[0]], values, theirs[key]) for key, values in ours.items() if key in theirs]
        if not pairs:
            raise InputError(
                f"The result's classes ({', '.join(ours)}) and the truth's ({', '.join(theirs)}) share no name; "
                "name the truth's values with --names, such as --names 1=liver."
            )
        if alone := sorted(ours.keys() ^ theirs.keys()):
            warn(f"Not scored, because only one side has the class: {', '.join(alone)}.")
        return pairs
    names = {**truth.names, **found.names} if _unnamed(truth) else {**found.names, **truth.names}
    in_found, in_truth = _present(found), _present(truth)
    named = set(names) - {0}
    if len(in_found) <= 1 and len(in_truth) <= 1 and len(named) <= 1:
        value = min(named or in_truth - WHITE or in_found - WHITE or {1})
        if len((in_found | in_truth) - WHITE) > 1:
            warn(f"The result's only label, {min(in_found)}, is taken to mean the truth's only one, {min(in_truth)}.")
        return [Pair(names.get(value, str(value)), tuple(in_found), tuple(in_truth))]
    if not _unnamed(found) and (unknown := sorted(in_truth - named)):
        problem = (
            f"The truth has values that are no class of the result, such as {unknown[0]}; "
            "if it is a label map, name its values with --names or --truth-convention."
        )
        if len(unknown) > MOST_UNKNOWN:
            raise InputError(problem)
        warn(problem)
    return [Pair(names.get(value, str(value)), (value,), (value,)) for value in sorted(in_found | in_truth)]
