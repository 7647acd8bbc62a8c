"""Merging the posteriors of several methods by Bayes' rule."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from probseg import progress
from probseg.errors import InputError
from probseg.parallel import map_threads, stream
from probseg.segmentation.posteriors import Posteriors, put_sparsely, slab_ranges, sparse_zeros
from probseg.segmentation.result import BACKGROUND, Segmentation, provenance
from probseg.space import Grid, Image, LabelMap, align, bounding_box
from probseg.stats import likeliest, log_probability, posterior

Hosts = Mapping[str, Sequence[str]]
"""Every class in order, with the classes that it lies in, as a tumour does in the liver."""
Prior = Mapping[str, float] | Image


def uncertainty_map(probabilities: Image) -> Image:
    """The probability that each voxel's likeliest class is wrong; 0 where nothing was classified."""
    doubt = sparse_zeros(probabilities.grid.shape)

    def fill(part: slice) -> None:
        put_sparsely(doubt[..., part], _doubt(probabilities.data[..., part, :].max(-1)))

    map_threads(fill, slab_ranges(probabilities.grid))
    return Image(doubt, probabilities.grid)


def _doubt(best: np.ndarray) -> np.ndarray:
    return (1 - best).clip(0) * (best > 0)


def _classes(results: Sequence[Posteriors]) -> dict[int, str]:
    """Every class of any result. The first to know a class spells it, and numbers it unless the number is taken."""
    names: dict[int, str] = {}
    for number, result in enumerate(results, 1):
        values = {name: value for value, name in result.names.items()} | {BACKGROUND: 0}
        known = {name.casefold() for name in names.values()}
        if names and not {name.casefold() for name in result.classes} & known - {BACKGROUND}:
            raise InputError(
                f"Result {number} ({', '.join(result.classes)}) shares no class with those before it "
                f"({', '.join(names.values())}); classes are matched by name, so rename them alike."
            )
        for name in result.classes:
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


def _picked(rows: Sequence[np.ndarray] | np.ndarray, columns: Sequence[int]) -> np.ndarray:
    """A row for each of the `columns`, of which -1 stands for a class that is impossible."""
    return np.array([rows[column] if column >= 0 else np.zeros_like(rows[0]) for column in columns])


def _log_prior(prior: Prior, names: Hosts, grid: Grid, where: np.ndarray, number: int = 1) -> np.ndarray:
    """A row per class, and for maps a column per voxel of `where`, whose axes are those of `grid` reversed."""
    if not isinstance(prior, Image):
        shares = np.array(list(prior.values()), np.float32)[:, None]
        return log_probability(_picked(shares, _columns(list(prior), names, number)))
    from probseg.space.resample import resample

    axes = [*reversed(range(grid.ndim)), *range(grid.ndim, 4)]
    maps = resample(prior, Grid(where.shape, grid.affine[:, axes], grid.unit), fill=None).data
    rows = maps.reshape(where.size, -1).compress(where.ravel(), axis=0).T
    return log_probability(_picked(rows, _columns(prior.channels, names, number)))


def _ready(prior: Prior | None, grid: Grid) -> Prior | None:
    """Maps in C order and no finer than `grid`, which `resample` would otherwise make them anew for every slab."""
    if not isinstance(prior, Image):
        return prior
    from probseg.space.resample import grid_at, resample

    steps = np.linalg.norm((np.linalg.inv(prior.grid.affine) @ grid.affine)[: grid.ndim, : grid.ndim], axis=1)
    if steps.max() > 1.01:
        return resample(prior, grid_at(prior.grid, prior.grid.spacing * np.maximum(steps, 1)), fill=None)
    return replace(prior, data=np.ascontiguousarray(prior.data, np.float32))


def _shared_prior(priors: Sequence[Prior], names: Hosts) -> Prior | None:
    """The geometric mean of the priors, so that the fused result can be fused again."""
    if len(priors) < 2:
        return priors[0] if priors else None
    grid = next((prior.grid for prior in priors if isinstance(prior, Image)), None)
    part = grid or Grid.regular((1, 1))
    everywhere = np.ones(part.shape[::-1], bool)
    mean = posterior(reduce(np.add, (_log_prior(prior, names, part, everywhere) for prior in priors)) / len(priors), 0)
    if grid:
        return Image(mean.reshape(-1, *everywhere.shape).T, grid, tuple(names))
    return dict(zip(names, mean.ravel().tolist(), strict=True))


def checked_weights(weights: Sequence[float] | None, count: int) -> list[float]:
    if count < 2:
        raise InputError(f"Fusion needs two results or more, not {count}.")
    given = [1.0] * count if weights is None or not len(weights) else [float(weight) for weight in weights]
    if len(given) != count or not all(0 <= weight < np.inf for weight in given):
        raise InputError(f"Give a weight of 0 or more for each of the {count} results, not {given}.")
    return given


@dataclass(frozen=True)
class _Voter:
    """One result: where each merged class is among its own, its prior, and its weight."""

    columns: Sequence[int]
    prior: Prior | None
    power: float


def _merged(
    voters: Sequence[_Voter], slabs: Sequence[Sequence[np.ndarray]], names: Hosts, grid: Grid, where: np.ndarray
) -> np.ndarray:
    """The fused posteriors: a row per class, and a column per voxel of `where`. Axes are reversed, as in a file."""
    box = bounding_box(where)
    grid, where = grid[box[::-1]], where[box]
    scores = np.zeros((len(names), np.count_nonzero(where)), np.float32)
    possible, speaking = np.zeros(scores.shape, bool), []
    for voter, maps in zip(voters, slabs, strict=True):
        rows = _picked([values.T[box][where] for values in maps], voter.columns)
        possible |= (given := rows > 0)
        speaking.append(given.any(0).astype(np.float32))
        scores += log_probability(rows) * (voter.power * speaking[-1])
    stating = sum(speaks for voter, speaks in zip(voters, speaking, strict=True) if voter.prior is not None)
    for number, (voter, speaks) in enumerate(zip(voters, speaking, strict=True), 1):
        # A prior is taken out of its own result's evidence, and has an equal share in the fused one.
        if voter.prior is not None and (power := speaks * (1 / np.maximum(stating, 1) - voter.power)).any():
            scores += _log_prior(voter.prior, names, grid, where, number) * power
    scores[~possible] = -np.inf
    return posterior(scores, 0)


def _slabs(results: Sequence[Posteriors], grid: Grid) -> Iterator[tuple[slice, Sequence[Sequence[np.ndarray]]]]:
    for number, each in enumerate(results, 1):  # grids that do not fit are refused before anything is read
        align(Image(np.broadcast_to(0, each.grid.shape), each.grid), grid, f"result {number}")
    return zip(slab_ranges(grid), zip(*(each.read(each.classes, grid) for each in results), strict=True), strict=True)


def _fuse_maps(
    results: Sequence[Posteriors], powers: Sequence[float], classes: Mapping[int, str], names: Hosts
) -> tuple[LabelMap, Image, Image]:
    """Labels, posteriors and uncertainty. Voxels that all are certain are background cost no arithmetic or memory."""
    grid, values = results[0].grid, np.array(list(classes))
    voters = [
        _Voter(_columns(each.classes, names, number), _ready(each.prior, grid), power)
        for number, (each, power) in enumerate(zip(results, powers, strict=True), 1)
    ]
    empty = list(classes).index(0) if classes.get(0, "").casefold() == BACKGROUND else None
    values = values.astype(np.result_type(*map(np.min_scalar_type, (values.min(), values.max()))))
    labels, doubt = sparse_zeros(grid.shape, values.dtype), sparse_zeros(grid.shape)
    fused = sparse_zeros((*grid.shape, len(names)))

    def merge(item: tuple[slice, Sequence[Sequence[np.ndarray]]]) -> None:
        part, slabs = item
        where = np.ones(labels[..., part].T.shape, bool)
        if empty is not None and all(voter.columns[empty] >= 0 for voter in voters):
            doubts = (maps[voter.columns[empty]].T != 1 for voter, maps in zip(voters, slabs, strict=True))
            where = reduce(np.logical_or, doubts)
            fused[..., part, empty] = ~where.T
        if where.any():
            merged = _merged(voters, slabs, names, grid[(*[slice(None)] * (grid.ndim - 1), part)], where)
            best = merged.max(0)
            for target, row in zip(fused[..., part, :].T, merged, strict=True):
                if (present := row > 0).any():  # zeros stay unwritten, and so take no memory
                    inside = where.copy()
                    inside[where] = present
                    target[inside] = row[present]
            labels[..., part].T[where] = values[likeliest(merged)] * (best > 0)
            doubt[..., part].T[where] = _doubt(best)

    total = len(slab_ranges(grid))
    for done, _ in enumerate(stream(merge, _slabs(results, grid)), 1):
        progress.step("Fusing", done, total)
    return LabelMap(labels, grid, classes), Image(fused, grid, tuple(names)), Image(doubt, grid)


def fuse_results(results: Sequence[Segmentation | Posteriors], weights: Sequence[float] | None = None) -> Segmentation:
    """p(c) is proportional to prior(c) times the product over the results of (p_i(c) / prior_i(c)) ** weight_i.

    A result that states no prior has a flat one, and `prior` is the geometric mean of those that are stated. Where a
    result classified nothing it has no say, and a class to which all give 0 keeps 0. The fused result lies on the first
    one's grid.
    """
    powers = checked_weights(weights, len(results))
    sources = [Posteriors.of(each) if isinstance(each, Segmentation) else each for each in results]
    classes = _classes(sources)
    hosts = {name.casefold(): held for each in sources for name, held in each.provenance.get("hosts", {}).items()}
    names = {name: hosts.get(name.casefold(), ()) for name in classes.values()}
    prior = _shared_prior([each.prior for each in sources if each.prior is not None], names)
    labels, probabilities, doubt = _fuse_maps(sources, powers, classes, names)
    image = next((each.image for each in sources if each.image is not None), None)
    return Segmentation(
        labels,
        probabilities,
        image=image and align(image, labels.grid, "image"),
        prior=prior,
        maps={"uncertainty": doubt},
        flags=tuple(dict.fromkeys(flag for each in sources for flag in each.flags)),
        provenance=provenance("fuse", weights=powers, hosts=hosts, sources=[dict(each.provenance) for each in sources]),
    )
