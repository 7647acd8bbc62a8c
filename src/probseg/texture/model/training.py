"""`train`: from labelled cases to a model. Cases are read one at a time, and only a fixed number of samples is kept."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from probseg import progress
from probseg.cluster import distribute
from probseg.errors import InputError, warn
from probseg.io import Case, FilePath, class_names, read_cases
from probseg.io.cases import Names
from probseg.parallel import map_threads
from probseg.space import bounding_box
from probseg.stats import sample_rows
from probseg.texture.model import anatomy, rings
from probseg.texture.model.features import CANDIDATES, LEVELS
from probseg.texture.model.grids import mask_on, upright
from probseg.texture.model.intensity import MR_WINDOW, SOFT_TISSUE, Scale, standardised
from probseg.texture.model.options import TrainOptions
from probseg.texture.model.position import NEAR, UNKNOWN, Exemplar, is_class, surroundings
from probseg.texture.model.selection import choose_columns, fit_class
from probseg.texture.model.stored import BLIND, Classifier, Model, Sampling
from probseg.texture.model.survey import MOST_CLASSES, Survey, load_case, naming, survey

T = TypeVar("T")
R = TypeVar("R")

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


class Drawn(NamedTuple):
    """What one case gives a task: rows, measured from `centre`, and voxel counts for the hosts and each class."""

    rows: list[np.ndarray]
    counts: list[int]
    spread: float
    centre: np.ndarray | float
    by_ring: np.ndarray | None


@dataclass(frozen=True)
class Plan:
    given: Mapping[int, str]
    names: Mapping[int, str]
    sampling: Sampling
    features: tuple[str, ...]
    placed: tuple[int, ...]
    hosts: Mapping[int, tuple[int, ...]]
    tasks: tuple[Task, ...]
    quota: int
    seed: int


def _each(function: Callable[[T], R], items: Sequence[T], stage: str) -> Iterator[R]:
    for done, result in enumerate(distribute(function, items), 1):
        progress.step(stage, done, len(items))
        yield result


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
    exemplars = list(filter(None, _each(partial(_exemplar, given, list(names), scale), chosen, "Building the atlas")))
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


def _tasks(placed: tuple[int, ...], hosts: Mapping[int, tuple[int, ...]], masked: bool) -> tuple[Task, ...]:
    tasks = [Task((0,), placed, organs=True, centred=False)] if placed else []
    for around in dict.fromkeys(hosts.values()):
        guests = tuple(guest for guest in hosts if hosts[guest] == around)
        tasks.append(Task(around, guests, organs=False, centred=masked or around != (0,)))
    return tuple(tasks)


def _draw(plan: Plan, numbered: tuple[int, Case]) -> list[Drawn | None]:
    number, case = numbered
    image, labels, mask = load_case(case, plan.given)
    with naming(case):
        grid = upright(image.grid if mask is None else image.grid[bounding_box(mask)], plan.sampling.spacing)
    scan, inside = standardised(image, plan.sampling.scale, grid), mask_on(mask, image.grid, grid)
    indices = anatomy.class_indices(labels, list(plan.names), grid)
    rng = np.random.default_rng([plan.seed, number])
    drawn: list[Drawn | None] = []
    for task in plan.tasks:
        if task.organs:
            local = anatomy.organs_only(indices, plan.placed, plan.hosts)
            region = inside & (surroundings(is_class(local), grid) > NEAR)
        else:
            table = np.full(256, UNKNOWN, np.uint8)
            table[[*task.hosts, *task.classes]] = [0] * len(task.hosts) + [*range(1, len(task.classes) + 1)]
            local = table[indices]
            region = inside & ((local != UNKNOWN) | ((indices == UNKNOWN) & (task.hosts == (0,))))
        if not region.any():
            drawn.append(None)
            continue
        rows = plan.sampling.rows(scan, region, plan.features)
        low, high = np.percentile(rows[:, 0], [25, 75])
        rows -= (centre := np.median(rows, 0) if task.centred else 0.0)
        picked = sample_rows(local[region], range(len(task.classes) + 1), plan.quota, rng).values()
        samples, counts = [rows[chosen] for chosen, _ in picked], [count for _, count in picked]
        by_ring = rings.count_by_ring(local, region, len(counts)) if task.centred and task.hosts == (0,) else None
        drawn.append(Drawn(samples, counts, float(high - low), centre, by_ring))
    return drawn


def _learn(task: Task, drawn: Sequence[Drawn], plan: Plan, choose: bool) -> Classifier:
    members = (task.hosts[0], *task.classes)
    for position, index in enumerate(members):
        if sum(len(each.rows[position]) for each in drawn) < FEWEST_SAMPLES:
            raise InputError(
                f"Class {list(plan.names.values())[index]} has fewer than {FEWEST_SAMPLES} voxels to learn from at "
                f"{plan.sampling.spacing} mm; label more of it, or set a finer working spacing."
            )
    classes = [np.concatenate([each.rows[position] for each in drawn]) for position in range(len(members))]
    columns = choose_columns(classes) if choose else list(range(1 + len(plan.features)))
    counts = np.sum([each.counts for each in drawn], 0)
    classes, shares = [rows[:, columns] for rows in classes], counts / counts.sum()
    mixtures = map_threads(fit_class, classes, "Fitting mixtures")
    decided = [
        (np.array([each.log_density(rows) for each in mixtures]).T + np.log(shares)).argmax(1) for rows in classes
    ]
    return Classifier(
        task.hosts,
        task.classes,
        tuple(plan.features[column - 1] for column in columns[1:]),
        tuple(shares.tolist()),
        task.centred,
        float(np.median([each.spread for each in drawn])),
        tuple(float(np.mean(each == position)) for position, each in enumerate(decided) if position),
        tuple(mixtures),
    )


def _classifier(task: Task, drawn: Sequence[Drawn], plan: Plan, options: TrainOptions) -> Classifier:
    """Where the look is not enough and each mask was drawn round a lesion, the place in the mask is learned too."""
    classifier = _learn(task, drawn, plan, choose=not options.features)
    counts = [each.by_ring for each in drawn if each.by_ring is not None]
    free = _named(options.anywhere, plan.names).intersection(task.classes)
    if free or min(classifier.recalls) >= BLIND or not rings.fills_the_middle(counts):
        return classifier
    # Such a mask holds any mix of tissues, so its median is nothing to measure from.
    absolute = [each._replace(rows=[rows + each.centre for rows in each.rows]) for each in drawn]
    classifier = _learn(task._replace(centred=False), absolute, plan, choose=not options.features)
    return replace(classifier, by_ring=rings.shares_by_ring(counts))


def train(cases: FilePath | Iterable[Case], names: Names = None, **options: Any) -> Model:
    """Learn a mixture for each class, and an atlas of those with a fixed place.

    Args:
        cases: A case table, or `probseg.io.Case`s, each with labels and optionally a mask to learn within.
        names: Class names by label value; by default those in `labels.tsv` beside the table.
        **options: The fields of `TrainOptions`.
    """
    settings = TrainOptions.parse(options)
    listed = read_cases(cases)
    given = class_names(listed, names)
    surveys = list(_each(partial(survey, given, settings.unlabelled), listed, "Reading cases"))
    classes = _classes(surveys, given)
    sampling = _sampling(surveys, list(classes), settings)
    exemplars, placed, usual_fit = _atlas(listed, surveys, given, classes, sampling.scale, settings)
    hosts, masked = _hosts(surveys, list(classes), placed), all(case.mask is not None for case in listed)
    features = (settings.features or CANDIDATES) if settings.texture else ()
    quota = max(FEWEST_SAMPLES, SAMPLES // len(listed))
    plan = Plan(given, classes, sampling, features, placed, hosts, _tasks(placed, hosts, masked), quota, settings.seed)
    drawn = list(_each(partial(_draw, plan), list(enumerate(listed)), "Sampling texture"))
    classifiers = [
        _classifier(task, list(filter(None, parts)), plan, settings)
        for task, parts in zip(plan.tasks, zip(*drawn, strict=True), strict=True)
    ]
    organs = classifiers.pop(0) if placed else None
    atlas = tuple(anatomy.atlas_of(each, placed, hosts) for each in exemplars) if placed else ()
    trained_on = tuple(sorted(each.fingerprint for each in surveys))
    model = Model(classes, sampling, organs, tuple(classifiers), atlas, usual_fit, masked, trained_on)
    for sentence in model.blind_spots:
        warn(sentence)
    return model
