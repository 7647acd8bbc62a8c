"""Finding the brain's place in a whole head, with a template that has no skull."""

from collections.abc import Sequence
from functools import cache
from itertools import product

import numpy as np

from probseg.atlas import SEEN, Registration, Search, register
from probseg.brain.morphology import dilated, eroded, filled, largest_part, spanned
from probseg.brain.placement import ENLARGED, joining, local_level, pitched, quarter_turns
from probseg.brain.template import brain_share, icbm152
from probseg.errors import InputError
from probseg.space import Image, as_image
from probseg.space.resample import grid_at, mapped_indices, resample

BRAIN_CENTRE = np.array([0.0, -20.0, 10.0])
"""In the template, in millimetres."""
DEPTH = 80.0
"""How far that point lies beneath the top of an adult's scalp."""
LARGEST_BRAIN_ML = 2600.0
SURE = 0.7
"""Real heads correlate with the template by 0.71 to 0.9. Below this, more places, sizes and orientations are tried."""
NO_BRAIN = "No brain was found in the scan; check that it is an MR image of a whole head, or give a brain mask."


@cache
def head_template() -> Image:
    """The tissue maps, a 6 mm shell of "skull" round them, and the "signal" that bone lacks in every contrast.

    It is unseen where heads differ most: beyond the shell, and over 20 mm deep, where ventricles may be of any size.
    """
    tissues, brain = icbm152(), brain_share().data
    seen = dilated(brain > 0.5, 3) & ~eroded(brain > 0.5, 10)
    maps = {name: tissues.channel(name) for name in tissues.channels}
    maps |= {"skull": np.maximum(1 - brain, 0), "signal": brain - maps["CSF"] / 2, SEEN: seen}
    grid = grid_at(tissues.grid, 4.0)
    shrunk = [resample(Image(each * seen, tissues.grid), grid, fill=None).data for each in maps.values()]
    return Image(np.stack(shrunk, axis=-1), grid, tuple(maps))


@cache
def zones() -> Image:
    """The "vault", and where brain is "possible": 20 mm beyond the template there, and 8 mm near the eyes and neck."""
    brain, grid = brain_share().data > 0.5, brain_share().grid
    height = mapped_indices(grid[:1, :1, :], grid.affine)[:, 2]  # the template's last axis is vertical
    possible = (dilated(brain, 4) | dilated(brain & (height > 15), 10)) & (height > -70)
    return Image(np.stack(np.broadcast_arrays(possible, height > 0), axis=-1), grid, ("possible", "vault"))


def _solid(head: Image) -> tuple[Image, np.ndarray]:
    """A coarse copy, and where it is clearly above the noise of the air."""
    coarse = resample(head, grid_at(head.grid, 6.0), fill=None)
    if not np.ptp(coarse.data):
        raise InputError(NO_BRAIN)
    return coarse, coarse.data > 0.4 * np.median(coarse.data[coarse.data >= coarse.data.mean()])


def _starts(
    points: np.ndarray, turn: np.ndarray, nods: Sequence[float], sizes: Sequence[float], drops: Sequence[float]
) -> list[np.ndarray]:
    """Guesses that hang the template from the crown, so that the length of the neck does not matter."""
    starts = []
    for nod, size in product(nods, sizes):
        rotation = pitched(nod) @ turn
        height = points @ rotation[2]
        top = np.percentile(height, 99.8)
        centre = points[height >= top - size * DEPTH].mean(axis=0)
        for drop in drops:
            here = centre + rotation[2] * (top - size * DEPTH - drop - centre @ rotation[2])
            starts.append(joining(ENLARGED / size * rotation, here, BRAIN_CENTRE))
    return starts


def _evened(head: Image, coarse: Image, solid: np.ndarray) -> Image:
    """The "intensity" without its widest shading or its brightest fat, and whether there is "signal" at all."""
    sums = as_image(np.stack([coarse.data * solid, solid], axis=-1), coarse.grid)
    even = head.data / local_level(sums, head.grid, 35.0)
    return Image(np.minimum(even[..., None], np.array([2.0, 0.7], np.float32)), head.grid, ("intensity", "signal"))


def place_in_head(head: Image) -> Registration:
    """Register the template to a head whose background is near 0, affinely and then with a smooth warp."""
    head = resample(head, grid_at(head.grid, 3.0), fill=None)
    coarse, solid = _solid(head)
    points = mapped_indices(coarse.grid, coarse.grid.affine)[filled(largest_part(solid)).ravel()]
    head = resample(_evened(head, coarse, solid), grid_at(head.grid, 4.0), fill=None)
    body = spanned(head.channel("signal") > 0.5)
    if np.count_nonzero(body) * head.grid.voxel_size > 1000 * LARGEST_BRAIN_ML:
        head.data[~body] = np.nan  # or the template could take the scalp for cortex and the air for bone
    template, search = head_template(), Search((8.0, 4.0), stiffness=0.5)
    found = register(head, template, search, starts=_starts(points, np.eye(3), (0, -20, 20, -40), (1, 0.85), (-8, 8)))
    if found.quality < SURE:
        starts = _starts(points, np.eye(3), (-10, 10, -30, 30), (1, 0.85, 0.7), (-40, -20, 0, 20, 40))
        starts += [start for turn in quarter_turns()[1:] for start in _starts(points, turn, (0, -25), (0.95,), (0,))]
        found = max(found, register(head, template, search, starts=starts), key=lambda each: each.quality)
    warp = Search((4.0,), (4.0,), stiffness=0.5, smoothness=2.0, warp_steps=3)
    return register(head, template, warp, starts=[found.transform.matrix])
