"""Merging the posteriors of several methods by Bayes' rule."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from probseg.errors import InputError
from probseg.parallel import map_blocks
from probseg.segmentation.result import Segmentation, provenance
from probseg.space import Grid, Image, LabelMap, align, bounding_box
from probseg.space.resample import resample
from probseg.stats import log_probability, posterior

Hosts = Mapping[str, Sequence[str]]
"""Every class in order, with the classes that it lies in, as a tumour does in the liver."""
BACKGROUND = "background"
BLOCK = 1 << 18
"""About this many voxels are merged at a time."""


def _slices(grid: Grid) -> int:
    return max(1, BLOCK // int(np.prod(grid.shape[:-1])))


def uncertainty_map(probabilities: Image) -> Image:
    """The probability that each voxel's likeliest class is wrong; 0 where nothing was classified."""
    grid = probabilities.grid
    doubt = np.empty(grid.shape, np.float32, order="F")

    def fill(start: int, stop: int) -> None:
        best = probabilities.data[..., start:stop, :].max(-1)
        doubt[..., start:stop] = (1 - best).clip(0) * (best > 0)

    map_blocks(fill, grid.shape[-1], _slices(grid))
    return Image(doubt, grid)


def _classes(results: Sequence[Segmentation]) -> dict[int, str]:
    """Every class of any result. The first to know a class spells it, and numbers it unless the number is taken."""
    names: dict[int, str] = {}
    for number, result in enumerate(results, 1):
        values = {name: value for value, name in result.labels.names.items()} | {BACKGROUND: 0}
        known = {name.casefold() for name in names.values()}
        if names and not {name.casefold() for name in result.probabilities.channels} & known - {BACKGROUND}:
            raise InputError(
                f"Result {number} ({', '.join(result.probabilities.channels)}) shares no class with those before it "
                f"({', '.join(names.values())}); classes are matched by name, so rename them alike."
            )
        for name in result.probabilities.channels:
            if name.casefold() not in known:
                value = values.get(name)
                names[max([0, *names, *values.values()]) + 1 if value is None or value in names else value] = name
    return dict(sorted(names.items()))


def _columns(channels: Sequence[str], names: Hosts, number: int) -> list[int]:
    """Where each class is among a result's channels. One that it does not know is part of its host or background."""
    own = {name.casefold(): column for column, name in enumerate(channels)}
    for name, hosts in names.items():
        if known := [own[host.casefold()] for host in hosts if host.casefold() in own]:
            own.setdefault(name.casefold(), known[0])
    if BACKGROUND not in own and (unknown := [name for name in names if name.casefold() not in own]):
        if unknown != [BACKGROUND]:
            raise InputError(
                f"Result {number} has neither the class {unknown[-1]} nor a background that could hold it; "
                "give results with the same classes."
            )
        own[BACKGROUND] = -1
    return [own.get(name.casefold(), own.get(BACKGROUND, -1)) for name in names]


def _picked(values: np.ndarray, columns: Sequence[int]) -> np.ndarray:
    """Logarithms with the classes first and the axes reversed, as NIfTI lies in memory. Column -1 is impossible."""
    return log_probability([values.T[column] * np.float32(column >= 0) for column in columns])


def _log_prior(prior: Mapping[str, float] | Image, names: Hosts, part: Grid, number: int) -> np.ndarray:
    if isinstance(prior, Image):
        return _picked(resample(prior, part, fill=None).data, _columns(prior.channels, names, number))
    shares = np.array(list(prior.values()), np.float32).reshape(*[1] * part.ndim, -1)
    return _picked(shares, _columns(list(prior), names, number))


def _shared_prior(priors: Sequence[Mapping[str, float] | Image], names: Hosts) -> Mapping[str, float] | Image | None:
    """The geometric mean of the priors, so that the fused result can be fused again."""
    if len(priors) < 2:
        return priors[0] if priors else None
    grid = next((prior.grid for prior in priors if isinstance(prior, Image)), None)
    part = grid or Grid.regular((1, 1))
    mean = posterior(np.mean(np.broadcast_arrays(*(_log_prior(prior, names, part, 1) for prior in priors)), 0), 0).T
    return Image(mean, grid, tuple(names)) if grid else dict(zip(names, mean.ravel().tolist(), strict=True))


def _checked_weights(weights: Sequence[float] | None, count: int) -> list[float]:
    if count < 2:
        raise InputError(f"Fusion needs two results or more, not {count}.")
    given = [1.0] * count if weights is None or not len(weights) else [float(weight) for weight in weights]
    if len(given) != count or not all(0 <= weight < np.inf for weight in given):
        raise InputError(f"Give a weight of 0 or more for each of the {count} results, not {given}.")
    return given


def fuse_results(results: Sequence[Segmentation], weights: Sequence[float] | None = None) -> Segmentation:
    """p(c) is proportional to prior(c) times the product over the results of (p_i(c) / prior_i(c)) ** weight_i.

    A result that states no prior has a flat one, and `prior` is the geometric mean of those that are stated. Where a
    result classified nothing it has no say; where all are certain of the background, so is the fused result. That lies
    on the first one's grid.
    """
    powers = _checked_weights(weights, len(results))
    grid, classes = results[0].grid, _classes(results)
    hosts = {name.casefold(): held for each in results for name, held in each.provenance.get("hosts", {}).items()}
    names, values = {name: hosts.get(name.casefold(), ()) for name in classes.values()}, np.array(list(classes))
    sources = [
        (align(each.probabilities, grid, f"result {number}").data, _columns(each.probabilities.channels, names, number))
        for number, each in enumerate(results, 1)
    ]
    stated_priors = [  # in the order that `resample` reads, which would otherwise copy them for every block
        replace(each.prior, data=np.ascontiguousarray(each.prior.data)) if isinstance(each.prior, Image) else each.prior
        for each in results
    ]
    fused = np.zeros((*grid.shape, len(names)), np.float32, order="F")
    labels = np.zeros(grid.shape, np.result_type(*map(np.min_scalar_type, (values.min(), values.max()))), order="F")

    empty = list(classes).index(0) if classes.get(0, "").casefold() == BACKGROUND else None

    def merge(start: int, stop: int) -> None:
        box: tuple[slice, ...] = (*[slice(None)] * (grid.ndim - 1), slice(start, stop))
        settled = np.zeros(grid[box].shape, bool, order="F")
        if empty is not None and all(columns[empty] >= 0 for _, columns in sources):
            settled = reduce(np.logical_and, (data[..., columns[empty]][box] == 1 for data, columns in sources))
            fused[..., empty][box] = settled
            if settled.all():
                return
        *across, along = inner = bounding_box(~settled)
        box, unsettled = (*across, slice(start + along.start, start + along.stop)), ~settled[inner].T
        part = grid[box]
        scores = np.zeros((len(names), *part.shape[::-1]), np.float32)
        priors, stated, anyone = np.zeros_like(scores), np.zeros_like(scores[0]), np.zeros(part.shape[::-1], bool)
        for number, (own, (data, columns), power) in enumerate(zip(stated_priors, sources, powers, strict=True), 1):
            block = data[box]
            speaks, evidence = block.sum(-1).T > 0, _picked(block, columns)
            if own is not None:
                prior = _log_prior(own, names, part, number)
                evidence, priors, stated = evidence - prior, priors + prior * speaks, stated + speaks
            scores += power * evidence * speaks
            anyone |= speaks
        merged = posterior(scores + priors / np.maximum(stated, 1), 0) * anyone
        np.copyto(fused[box].T, merged, where=unsettled)
        labels[box] = (values[merged.argmax(0)] * (anyone & unsettled)).T

    map_blocks(merge, grid.shape[-1], _slices(grid), "Fusing")
    probabilities = Image(fused, grid, tuple(names))
    image = next((each.image for each in results if each.image is not None), None)
    return Segmentation(
        LabelMap(labels, grid, classes),
        probabilities,
        image=image and align(image, grid, "image"),
        prior=_shared_prior([each for each in stated_priors if each is not None], names),
        maps={"uncertainty": uncertainty_map(probabilities)},
        flags=tuple(dict.fromkeys(flag for each in results for flag in each.flags)),
        provenance=provenance("fuse", weights=powers, hosts=hosts, sources=[dict(each.provenance) for each in results]),
    )
