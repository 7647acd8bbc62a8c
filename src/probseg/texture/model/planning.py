"""What a training is to learn: the classes, the working grid, the atlas, and the task of each classifier."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from probseg.errors import InputError
from probseg.io import Case
from probseg.texture.model import anatomy
from probseg.texture.model.features import CANDIDATES, LEVELS
from probseg.texture.model.intensity import MR_WINDOW, SOFT_TISSUE, Scale
from probseg.texture.model.options import TrainOptions
from probseg.texture.model.position import Exemplar
from probseg.texture.model.stored import Sampling
from probseg.texture.model.survey import MOST_CLASSES, Survey, each_case, load_case, naming

SAMPLES = 8000
"""Voxels per class, over all cases."""
FEWEST_SAMPLES = 8
COARSEST = 3.0
ACROSS = 16
"""Working voxels across the smallest class, as far as the scans and `USUAL_VOXELS` allow."""
USUAL_VOXELS = 3e6


class Task(NamedTuple):
    """A classifier to be learned. `organs` marks the one for the classes with a fixed place."""

    hosts: tuple[int, ...]
    classes: tuple[int, ...]
    organs: bool
    centred: bool


@dataclass(frozen=True)
class Plan:
    """All that a worker needs to sample a case. Classes are indices into `names`.

    Attributes:
        given: The caller's names, by which labels are read.
        features: Those to sample; with `choose`, each classifier keeps only the best.
        placed: The classes with a fixed place. `hosts` has the others.
        anywhere: The classes to which the caller denied any position prior.
        quota: Samples per class and case.
    """

    given: Mapping[int, str]
    names: Mapping[int, str]
    sampling: Sampling
    features: tuple[str, ...]
    choose: bool
    placed: tuple[int, ...]
    hosts: Mapping[int, tuple[int, ...]]
    anywhere: set[int]
    masked: bool
    quota: int
    seed: int

    @property
    def tasks(self) -> list[Task]:
        """The organs first, if there are any; then the classes that share each set of hosts."""
        tasks = [Task((0,), self.placed, organs=True, centred=False)] if self.placed else []
        for around in dict.fromkeys(self.hosts.values()):
            guests = tuple(guest for guest in self.hosts if self.hosts[guest] == around)
            tasks.append(Task(around, guests, organs=False, centred=self.masked or around != (0,)))
        return tasks


def _classes(surveys: Sequence[Survey], given: Mapping[int, str]) -> dict[int, str]:
    """Names by value, background first. With no 0 and no class of that name, the largest plays its part."""
    volumes = sum((Counter(each.volumes) for each in surveys), Counter[int]())
    if not 2 <= len(volumes) <= MOST_CLASSES:
        raise InputError(
            f"Training needs 2 to {MOST_CLASSES} classes, background included, but the labels hold {len(volumes)}; "
            "check the labels, the masks and the unlabelled value."
        )
    known = {0: "background"}
    for value, name in [*given.items(), *(pair for each in surveys for pair in each.names.items())]:
        if value and known.setdefault(value, name).casefold() != name.casefold():
            raise InputError(
                f"Label {value} is {known[value]} in one case and {name} in another; give the class names."
            )
    named = [value for value in sorted(volumes, key=abs) if known.get(value, "").casefold() == "background"]
    first = named[0] if named else volumes.most_common(1)[0][0]
    names = {value: known.get(value, str(value)) for value in [first, *sorted(volumes.keys() - {first})]}
    if len({name.casefold() for name in names.values()}) < len(names):
        raise InputError(f"Two classes share a name among {', '.join(names.values())}; 0 is always the background.")
    return names


def _sampling(surveys: Sequence[Survey], values: Sequence[int], options: TrainOptions) -> Sampling:
    kinds = {each.modality for each in surveys} if options.modality == "auto" else {options.modality}
    if len(kinds) > 1:
        raise InputError("Some scans look like CT and others do not; train on one kind, or set the modality.")
    modality, window = kinds.pop(), MR_WINDOW
    if modality == "ct":
        low, high = np.median([each.labelled_range for each in surveys], 0)
        floor, ceiling = np.median([each.extremes for each in surveys], 0)
        window = float(max(min(low, SOFT_TISSUE[0]), floor)), float(min(max(high, SOFT_TISSUE[1]), ceiling))
        if window[0] >= window[1]:
            raise InputError("The scans are not in Hounsfield units; set the modality to mr.")
    smallest = min(np.median([each.volumes[value] for each in surveys if value in each.volumes]) for value in values)
    affordable = np.cbrt(np.median([each.box_volume for each in surveys]) / USUAL_VOXELS)
    native = np.median([each.finest_spacing for each in surveys])
    spacing = options.working_spacing or round(
        float(min(COARSEST, max(np.cbrt(smallest) / ACROSS, affordable, native))), 2
    )
    return Sampling(Scale(modality, window), spacing, int(np.clip(round(options.radius_mm / spacing), 1, 32)), LEVELS)


def _exemplar(given: Mapping[int, str], values: Sequence[int], scale: Scale, case: Case) -> Exemplar | None:
    image, labels, _ = load_case(case, given)
    with naming(case):
        return anatomy.make_exemplar(image, labels, values, scale)


def _named(wanted: Sequence[str], names: Mapping[int, str]) -> set[int]:
    indices = {name.casefold(): index for index, name in enumerate(names.values()) if index}
    if unknown := [name for name in wanted if name.casefold() not in indices]:
        raise InputError(
            f"There is no class {unknown[0]!r} to place; choose from {', '.join(list(names.values())[1:])}."
        )
    return {indices[name.casefold()] for name in wanted}


def _atlas(
    cases: Sequence[Case],
    surveys: Sequence[Survey],
    given: Mapping[int, str],
    names: Mapping[int, str],
    scale: Scale,
    options: TrainOptions,
) -> tuple[list[Exemplar], tuple[int, ...], float]:
    """Exemplars with all their classes, the indices of the classes with a fixed place, and the usual fit."""
    forced, free = _named(options.placed, names), _named(options.anywhere, names)
    if forced & free:
        raise InputError("A class cannot be both placed and anywhere; name it in one of the two.")
    open_to_test = {index for index, name in enumerate(names.values()) if index and not anatomy.LESION.search(name)}
    candidates = (open_to_test - free) | forced
    values = {value for index, value in enumerate(names) if index in candidates}
    order = np.random.default_rng(options.seed).permutation(len(cases))
    fullest = sorted(order, key=lambda number: -len(values & surveys[number].volumes.keys()))
    chosen = [cases[number] for number in sorted(fullest[: options.atlas_cases])] if candidates else []
    made = each_case(partial(_exemplar, given, list(names), scale), chosen, "Building the atlas")
    exemplars = list(filter(None, made))
    candidates = {index for index in candidates if any((each.labels.data == index).any() for each in exemplars)}
    if lacking := forced - candidates:
        raise InputError(
            f"Too little round {list(names.values())[min(lacking)]} is labelled to learn its place; "
            "label it and its background more fully, or do not place it."
        )
    placed, usual_fit = anatomy.cross_register(exemplars, candidates)
    return exemplars, tuple(sorted(placed | forced)), usual_fit


def _hosts(surveys: Sequence[Survey], values: Sequence[int], placed: Sequence[int]) -> dict[int, tuple[int, ...]]:
    contacts = Counter[tuple[int, int]]()
    for each in surveys:
        for (one, other), faces in each.contacts.items():
            if one in values and other in values:
                contacts[values.index(one), values.index(other)] += faces
    return {
        guest: anatomy.find_hosts(guest, placed, contacts) for guest in range(1, len(values)) if guest not in placed
    }


def plan_training(
    cases: Sequence[Case], surveys: Sequence[Survey], given: Mapping[int, str], options: TrainOptions
) -> tuple[Plan, tuple[Exemplar, ...], float]:
    """The plan, the atlas of its placed classes, and how well the atlas's cases usually fit each other."""
    names = _classes(surveys, given)
    sampling = _sampling(surveys, list(names), options)
    exemplars, placed, usual_fit = _atlas(cases, surveys, given, names, sampling.scale, options)
    plan = Plan(
        given,
        names,
        sampling,
        features=(options.features or CANDIDATES) if options.texture else (),
        choose=not options.features,
        placed=placed,
        hosts=_hosts(surveys, list(names), placed),
        anywhere=_named(options.anywhere, names),
        masked=all(case.mask is not None for case in cases),
        quota=max(FEWEST_SAMPLES, SAMPLES // len(cases)),
        seed=options.seed,
    )
    return plan, tuple(anatomy.atlas_of(each, placed, plan.hosts) for each in exemplars if placed), usual_fit
