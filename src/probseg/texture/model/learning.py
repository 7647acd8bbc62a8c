"""Drawing samples from each case, and fitting a classifier to those of all cases."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from probseg.errors import InputError
from probseg.io import Case
from probseg.parallel import map_threads
from probseg.space import bounding_box
from probseg.stats import sample_rows
from probseg.texture.model import anatomy, rings
from probseg.texture.model.grids import mask_on, upright
from probseg.texture.model.intensity import standardised
from probseg.texture.model.planning import FEWEST_SAMPLES, Plan, Task
from probseg.texture.model.position import NEAR, UNKNOWN, is_class, surroundings
from probseg.texture.model.selection import choose_columns, fit_class
from probseg.texture.model.stored import BLIND, Classifier
from probseg.texture.model.survey import load_case, naming


class Drawn(NamedTuple):
    """What one case gives a task: rows, measured from `centre`, and voxel counts for the hosts and each class."""

    rows: list[np.ndarray]
    counts: list[int]
    spread: float
    centre: np.ndarray | float
    by_ring: np.ndarray | None


def draw(plan: Plan, numbered: tuple[int, Case]) -> list[Drawn | None]:
    """One case's samples for each task, or None where it has no voxel for it."""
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


def _fit(task: Task, drawn: Sequence[Drawn], plan: Plan) -> Classifier:
    members = (task.hosts[0], *task.classes)
    for position, index in enumerate(members):
        if sum(len(each.rows[position]) for each in drawn) < FEWEST_SAMPLES:
            raise InputError(
                f"Class {list(plan.names.values())[index]} has fewer than {FEWEST_SAMPLES} voxels to learn from at "
                f"{plan.sampling.spacing} mm; label more of it, or set a finer working spacing."
            )
    classes = [np.concatenate([each.rows[position] for each in drawn]) for position in range(len(members))]
    columns = choose_columns(classes) if plan.choose else list(range(1 + len(plan.features)))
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


def learn(task: Task, drawn: Sequence[Drawn], plan: Plan) -> Classifier:
    """Where the look is not enough and each mask was drawn round a lesion, the place in the mask is learned too."""
    classifier = _fit(task, drawn, plan)
    counts = [each.by_ring for each in drawn if each.by_ring is not None]
    free = plan.anywhere.intersection(task.classes)
    if free or min(classifier.recalls) >= BLIND or not rings.fills_the_middle(counts):
        return classifier
    # Such a mask holds any mix of tissues, so its median is nothing to measure from.
    absolute = [each._replace(rows=[rows + each.centre for rows in each.rows]) for each in drawn]
    classifier = _fit(task._replace(centred=False), absolute, plan)
    return replace(classifier, by_ring=rings.shares_by_ring(counts))
