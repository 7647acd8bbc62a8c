"""A lab's own atlas, and the learned step from what the tissue fit found to the labels that the lab would give."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from probseg import io
from probseg.atlas import Atlas, Search, register
from probseg.brain.morphology import filled
from probseg.brain.network import Network
from probseg.brain.placement import roomy_grid
from probseg.brain.template import SPACING, TISSUES
from probseg.errors import FitError, InputError
from probseg.parallel import map_blocks
from probseg.progress import step
from probseg.space import Grid, Image, as_image
from probseg.space.resample import BLOCK, Transform, blurred, resample, sample, smooth

KIND, VERSION, FILE = "brain atlas", 1, "atlas.zip"
CLASSES = (*TISSUES, "background")
"""The last is what the lab leaves unlabelled inside the mask. It is learned only if the lab has any."""

# Format 1 is defined by this search and by `describe`: to change either, add a format and keep this one.
SEARCH = Search((6.0,), (4.0, 2.0), stiffness=0.2, smoothness=1.0, warp_steps=10)


@dataclass(frozen=True, eq=False)
class BrainAtlas:
    """What `build_atlas` learns.

    Attributes:
        anatomy: The mean fitted tissue fractions as the template, and how often the lab gave each label there.
        trained_on: The fingerprints of the training scans.
    """

    anatomy: Atlas
    network: Network
    trained_on: tuple[str, ...]

    @property
    def classes(self) -> tuple[str, ...]:
        return CLASSES[: self.network.layers[-1].shape[1]]

    @cached_property
    def digest(self) -> str:
        """Identifies the atlas in a result's provenance, whether or not it has been saved."""
        parts = (self.anatomy.template.data, self.anatomy.probabilities.data, *self.network.layers)
        return hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest()[:16]

    def save(self, folder: io.FilePath) -> None:
        """Write `atlas.zip` into `folder`."""
        meta, arrays = self.anatomy.stored()
        arrays |= {f"layer{number}": layer for number, layer in enumerate(self.network.layers)}
        meta |= {"layers": len(self.network.layers), "trained_on": list(self.trained_on)}
        io.write_model(Path(folder) / FILE, KIND, VERSION, meta, arrays)


def load_atlas(source: io.FilePath | BrainAtlas) -> BrainAtlas:
    """Read the folder that `probseg brain atlas` wrote, or the file in it."""
    if isinstance(source, BrainAtlas):
        return source
    path = Path(source).expanduser()
    path = path / FILE if path.is_dir() else path
    if not path.is_file():
        raise InputError(f"There is no atlas at {source}; give the folder that `probseg brain atlas` wrote.")
    model = io.read_model(path, KIND, VERSION)
    try:
        layers = tuple(model.arrays[f"layer{number}"] for number in range(model.meta["layers"]))
        return BrainAtlas(Atlas.restore(model.meta, model.arrays), Network(layers), tuple(model.meta["trained_on"]))
    except (KeyError, TypeError) as error:
        raise InputError(f"The atlas {path} is incomplete ({error}); learn it again.") from None


@dataclass(frozen=True, eq=False)
class Findings:
    """What the tissue fit found at the voxels of `mask`, a column each.

    Attributes:
        values: The bias-corrected intensity, in any unit and contrast.
        fractions: A row each for GM, WM and CSF.
    """

    grid: Grid
    mask: np.ndarray
    values: np.ndarray
    fractions: np.ndarray

    def volume(self, row: np.ndarray | float) -> Image:
        data = np.zeros(self.mask.shape, np.float32)
        data[self.mask] = row
        return Image(data, self.grid)

    def tissues(self) -> Image:
        """The fractions at the atlas's resolution: what is registered."""
        grid = roomy_grid(self.grid, SPACING)
        return Image(np.stack([resample(self.volume(row), grid).data for row in self.fractions], -1), grid, TISSUES)


def _standardised(findings: Findings, expected: Image) -> np.ndarray:
    """The intensity, as 0 where the atlas is surest of GM and 1 where it is surest of WM."""
    every = 1 + len(findings.values) // 100_000
    to_coarse = np.linalg.inv(expected.grid.affine) @ findings.grid.affine
    indices = np.column_stack(np.unravel_index(np.flatnonzero(findings.mask)[::every], findings.mask.shape))
    shares, values = sample(expected, indices @ to_coarse[:3, :3].T + to_coarse[:3, 3]), findings.values[::every]
    gm, wm = (np.median(values[share >= 0.8 * share.max()]) for share in shares.T[:2])
    if gm == wm:
        raise FitError("GM and WM are alike where the atlas expects them; check that the atlas suits this scan.")
    return np.clip((findings.values - gm) / (wm - gm), -4, 3)


def describe(findings: Findings, labels: Image, transform: Transform) -> Callable[[np.ndarray | slice], np.ndarray]:
    """A function from some of the mask's voxels to their features, a row each.

    `labels` are the atlas's probabilities, and `transform` leads from the scan to them.
    """
    grid, mask = findings.grid, findings.mask
    coarse = roomy_grid(grid, SPACING)
    expected = resample(labels, coarse, transform)
    level = _standardised(findings, expected)
    solid = Image(filled(mask), grid)
    sums = np.stack([resample(findings.volume(row), coarse).data for row in (1.0, level, findings.fractions[2])], -1)
    sums = np.concatenate([sums, resample(solid, coarse).data[..., None]], axis=-1)
    wide = [np.sqrt(expected.data), np.sqrt(smooth(expected, 3.0).data)]
    for sigma in (1.5, 4.0):
        means = blurred(sums, coarse, sigma)
        wide += [means[..., 1:3] / np.maximum(means[..., :1], 1e-3), means[..., 3:]]
    surroundings = as_image(np.concatenate(wide, axis=-1), coarse)
    near, inside = (smooth(findings.volume(row), 1.0).data[mask] for row in (level, 1.0))
    own = (level, near / inside, smooth(solid, 1.0).data[mask], *findings.fractions[1:])
    places = np.flatnonzero(mask)
    to_coarse, to_atlas = np.linalg.inv(coarse.affine) @ grid.affine, transform.matrix @ grid.affine

    def features(chosen: np.ndarray | slice) -> np.ndarray:
        indices = np.array(np.unravel_index(places[chosen], mask.shape))
        position = to_atlas[:3, :3] @ indices + to_atlas[:3, 3:]
        position[0] = np.abs(position[0])
        around = sample(surroundings, (to_coarse[:3, :3] @ indices + to_coarse[:3, 3:]).T).T
        return np.vstack([*(row[chosen] for row in own), position, around], dtype=np.float32)

    return features


def follow_protocol(atlas: BrainAtlas, findings: Findings, start: np.ndarray) -> np.ndarray:
    """The posterior of each of `atlas.classes`, a row each, at the voxels of the mask.

    `start` is the matrix from the scan to the atlas that placed its priors.
    """
    step("Following the atlas")
    found = register(findings.tissues(), atlas.anatomy.template, SEARCH, starts=[start])
    features = describe(findings, atlas.anatomy.probabilities, found.transform)
    parts = map_blocks(
        lambda first, last: atlas.network.probabilities(features(slice(first, last))), len(findings.values), BLOCK // 8
    )
    return np.concatenate(parts, axis=1)
