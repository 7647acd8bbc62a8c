"""Which classes a walk has, and which of them each seed value and each channel of a prior stands for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from probseg.errors import InputError


@dataclass(frozen=True)
class Classes:
    """`names` by label value, ascending; the position among them of each seed value and of each prior channel."""

    names: Mapping[int, str]
    of_seed: Mapping[int, int]
    of_channel: tuple[int, ...]


def _arranged(names: Mapping[int, str], seeds: Mapping[int, int], channels: Sequence[int]) -> Classes:
    values = sorted(names)
    if len(set(names.values())) < len(names):
        raise InputError(f"Two classes have the same name ({dict(names)}); give each its own.")
    return Classes(
        {value: names[value] for value in values},
        {seed: values.index(value) for seed, value in seeds.items()},
        tuple(values.index(value) for value in channels),
    )


def match_classes(
    seeds: Sequence[int], seed_names: Mapping[int, str], channels: Sequence[str | None], labels: Mapping[int, str]
) -> Classes:
    """Match the seed values in use to a prior's `channels`, by name wherever both sides have names.

    A plain array's channels are all None. `labels` are the prior's own label values, if it is a result.
    """
    named = [name for name in channels if name is not None]
    if labels:
        value_of = {"background": 0} | {name: value for value, name in labels.items()}
    elif set(named) & set(seed_names.values()):
        value_of = {name: value for value, name in seed_names.items() if value > 0}
    else:
        return _by_position(seeds, seed_names, channels)
    for name in named:
        value_of.setdefault(name, max([*value_of.values(), *seeds]) + 1)
    names = {value_of[name]: name for name in named}
    meant = {seed: value_of.get(seed_names.get(seed, ""), seed) for seed in seeds}
    for seed, value in meant.items():
        name = seed_names.get(seed) or names.get(value) or labels.get(value, str(value))
        if names.setdefault(value, name) != name:
            raise InputError(
                f"Seed value {seed} is named {name!r}, but in the prior it is {names[value]!r}; "
                "use the prior's names, or a value that the prior does not have."
            )
    return _arranged(names, meant, [value_of[name] for name in named])


def _by_position(seeds: Sequence[int], seed_names: Mapping[int, str], channels: Sequence[str | None]) -> Classes:
    """Channels stand for the seed values in ascending order, or for 1, 2, ... if some class has no seed."""
    values = list(seeds) if len(channels) in (0, len(seeds)) else list(range(1, len(channels) + 1))
    if not set(seeds) <= set(values):
        raise InputError(
            f"The prior has {len(channels)} classes but the seeds have the values {list(seeds)}; give it one class "
            f"per seed value, last axis, in ascending order, or number the seeds from 1 to {len(channels)}."
        )
    if any(channels) and any(seed in seed_names for seed in seeds):
        raise InputError(
            f"The prior's classes ({', '.join(map(str, channels))}) share no name with the seeds' "
            f"({', '.join(seed_names.values())}); name them alike."
        )
    given = dict(zip(values, channels, strict=False))
    names = {value: given.get(value) or seed_names.get(value, str(value)) for value in values}
    return _arranged(names, {seed: seed for seed in seeds}, values[: len(channels)])
