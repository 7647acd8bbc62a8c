"""Learning an atlas, and a labelling protocol, from a lab's labelled scans."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import permutations
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from probseg import atlas, io
from probseg.blas import one_blas_thread
from probseg.brain.learning_options import AtlasOptions
from probseg.brain.network import fit_network
from probseg.brain.protocol import CLASSES, SEARCH, BrainAtlas, Findings, describe
from probseg.brain.recipe import study
from probseg.brain.template import TISSUES, brain_share, icbm152
from probseg.cluster import distribute
from probseg.errors import InputError, ProbsegError
from probseg.io.cases import Names
from probseg.progress import step
from probseg.space import Grid, Image, LabelMap, bounding_box, fingerprint
from probseg.space.resample import resample

SAMPLED_VOXELS = 300_000
"""From all the cases together, so that memory does not grow with their number."""
CODES = dict(enumerate(CLASSES, 1))
BACKGROUND, IGNORED = 4, 5
SPELLINGS = {"GM": r"gm|gr[ae]y(matter)?", "WM": r"wm|white(matter)?", "CSF": r"csf|cerebrospinalfluid"}


@dataclass(frozen=True, eq=False)
class Example:
    """One case: the fit's `findings`, the lab's `labels` as `CODES`, and the matrix that takes it to ICBM152."""

    findings: Findings
    labels: LabelMap
    start: np.ndarray

    def write(self, path: Path) -> None:
        found = self.findings
        np.savez(path, found.grid.affine, found.mask, found.values, found.fractions, self.labels.data, self.start)

    @classmethod
    def read(cls, path: Path) -> "Example":
        with np.load(path) as stored:
            affine, mask, values, fractions, labels, start = stored.values()
        grid = Grid(mask.shape, affine)
        return cls(Findings(grid, mask, values, fractions), LabelMap(labels, grid), start)


def _tissue_values(names: Mapping[int, str]) -> dict[int, str]:
    """The label value of each tissue; without names, those of BIDS."""
    if not names:
        return dict(enumerate(TISSUES, 1))
    plain = {value: re.sub(r"[\W_]", "", name).lower() for value, name in names.items()}
    found = {value: tissue for tissue in TISSUES for value in plain if re.fullmatch(SPELLINGS[tissue], plain[value])}
    if set(found.values()) != set(TISSUES):
        raise InputError(
            f"The classes are {', '.join(names.values())}, but a brain atlas needs GM, WM and CSF by name."
        )
    return found


def _coded(labels: np.ndarray, mask: np.ndarray, tissues: Mapping[int, str], unlabelled: int | None) -> np.ndarray:
    meanings = {0: BACKGROUND} | {value: TISSUES.index(name) + 1 for value, name in tissues.items()}
    if unlabelled is not None:
        meanings[unlabelled] = IGNORED
    values, places = np.unique(labels[mask], return_inverse=True)
    if strange := [str(value) for value in values.tolist() if value not in meanings]:
        raise InputError(
            f"The labels hold {', '.join(strange[:5])}, which is not GM, WM or CSF; merge such values into the three "
            "tissues, or give one as unlabelled."
        )
    codes = np.zeros(mask.shape, np.uint8)
    codes[mask] = np.array([meanings[value] for value in values.tolist()])[places]
    return codes


def _require_agreement(codes: np.ndarray, fractions: np.ndarray) -> None:
    """Labels numbered another way, as FAST's are, would teach the atlas to swap tissues."""
    if missing := [name for code, name in enumerate(TISSUES, 1) if not (codes == code).any()]:
        raise InputError(f"No voxel in the mask is labelled {' or '.join(missing)}; check the labels and their names.")
    found = np.array([fractions[:, codes == code].mean(axis=1) for code in (1, 2, 3)])
    best = max(permutations(range(3)), key=lambda order: found[range(3), order].sum())
    if best != (0, 1, 2):
        looks = ", ".join(
            f"{TISSUES[said]} looks like {TISSUES[seen]}" for said, seen in enumerate(best) if said != seen
        )
        raise InputError(f"In the labels, {looks}; name the values, as in 1=CSF 2=GM 3=WM.")


def _example(tissues: Mapping[int, str], options: AtlasOptions, case: io.Case) -> tuple[Example, str]:
    """Fit one case as `segment` would. Also returns its fingerprint."""
    try:
        image = io.load(case.image)
        labels = io.load_labels(case.labels, image, names=tissues)
        findings, start = study(image, case.mask, options.contrast)
        codes = _coded(resample(labels, findings.grid).data, findings.mask, tissues, options.unlabelled)
        _require_agreement(codes[findings.mask], findings.fractions)
    except ProbsegError as error:
        raise type(error)(f"Case {case.id}: {error}") from None
    return Example(findings, LabelMap(codes, findings.grid), start), fingerprint(image)


def _average(files: Sequence[Path]) -> atlas.Atlas:
    """In the space of ICBM152, with values rounded so that the file is small."""

    def load(number: int) -> tuple[Image, LabelMap]:
        example = Example.read(files[number])
        return example.findings.tissues(), example.labels

    whole = icbm152()
    box = bounding_box(brain_share().data > 0.1, 6)
    reference, starts = Image(whole.data[box], whole.grid[box], TISSUES), [Example.read(file).start for file in files]
    mean = atlas.build_atlas(load, starts, CODES, reference, SEARCH, unlabelled=IGNORED)
    parts = (mean.template, mean.probabilities)
    return atlas.Atlas(*(replace(part, data=np.round(np.nan_to_num(part.data) * 256) / 256) for part in parts))


def _lessons(example: Example, mean: atlas.Atlas, cases: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Features and classes of some voxels. The case is taken out of the atlas, lest that be trusted blindly."""
    findings, grid = example.findings, mean.template.grid
    tissues = findings.tissues()
    transform = atlas.register(tissues, mean.template, SEARCH, starts=[example.start]).transform
    own = resample(atlas.class_shares(example.labels, CODES, tissues.grid), grid, atlas.invert(transform, grid)).data
    others = replace(mean.probabilities, data=np.clip((cases * mean.probabilities.data - own) / (cases - 1), 0, 1))
    codes = example.labels.data[findings.mask]
    known = np.flatnonzero(codes != IGNORED)
    chosen = rng.choice(known, min(len(known), SAMPLED_VOXELS // cases), replace=False)
    chosen = np.union1d(chosen, [np.argmax(codes == code) for code in (1, 2, 3)])  # a rare tissue is never left out
    return describe(findings, others, transform)(chosen), codes[chosen] - 1


@one_blas_thread()
def build_atlas(cases: io.FilePath | Iterable[io.Case], names: Names = None, **options: Any) -> BrainAtlas:
    """Learn from labelled scans where a lab's tissues lie and how it labels them, for `segment(atlas=...)`.

    Args:
        cases: A table with `id`, `image`, `labels` and perhaps `mask`, or `Case`s.
        names: Which label values are GM, WM and CSF. By default `labels.tsv` beside the table, or else 1, 2 and 3.
        **options: The fields of `AtlasOptions`.
    """
    settings, listed = AtlasOptions.parse(options), io.read_cases(cases)
    tissues = _tissue_values(io.class_names(listed, names))
    if len(listed) < 2:
        raise InputError("An atlas needs at least two labelled scans, to learn how they differ; add cases.")
    with TemporaryDirectory(prefix="probseg-") as scratch:
        files, prints = [Path(scratch, f"{number}.npz") for number in range(len(listed))], []
        for number, (example, seen) in enumerate(distribute(partial(_example, tissues, settings), listed)):
            example.write(files[number])
            prints.append(seen)
            step("Fitting the cases", number + 1, len(files))
        mean, rng, lessons = _average(files), np.random.default_rng(settings.seed), []
        for number, file in enumerate(files):
            step("Learning the protocol", number, len(files))
            lessons.append(_lessons(Example.read(file), mean, len(files), rng))
    features, classes = (np.concatenate(parts, axis=-1) for parts in zip(*lessons, strict=True))
    return BrainAtlas(mean, fit_network(features, classes, settings.seed), tuple(sorted(prints)))
