"""An atlas that a user has stored must give the same probabilities in every later release.

`format1/` holds a synthetic atlas, whose random weights give every feature a say, and what it gave when format 1 was
defined. Never rewrite these files: a change that fails here needs a new format, beside format 1.
"""

from pathlib import Path

import numpy as np

from probseg.brain.protocol import Findings, follow_protocol, load_atlas
from tests.atlas.shapes import apply, centred, random_affine, ripple, world

FOLDER = Path(__file__).parent / "format1"


def anatomy(points):
    """Where the body is, and its fractions of GM, WM and CSF: a folded core in two shells."""
    radius = np.linalg.norm(points / [44, 52, 40], axis=-1)
    white = np.clip(0.5 + 6 * (0.6 + 0.15 * np.sin(points / 7).prod(-1) - radius), 0, 1)
    fluid = np.clip(0.5 + 8 * (radius - 0.88), 0, 1)
    return radius < 1, np.array([(1 - white) * (1 - fluid), white * (1 - fluid), fluid])


def findings():
    grid = centred((50, 58, 46), 2.0)
    points = apply(random_affine(0), world(grid)) * 1.15
    inside, fractions = anatomy(points + ripple(points))
    mask = inside & (np.linalg.norm(points - 10, axis=-1) > 6)
    values = np.array([70, 100, 30]) @ fractions[:, mask] + 8 * np.sin(points[mask]).sum(-1)
    return Findings(grid, mask, values.astype("f4"), fractions[:, mask].astype("f4"))


def test_a_format_1_atlas_gives_what_it_always_gave():
    atlas = load_atlas(FOLDER)
    found = follow_protocol(atlas, findings(), np.eye(4))
    assert atlas.classes == ("GM", "WM", "CSF", "background")
    np.testing.assert_allclose(found.T[::300], np.loadtxt(FOLDER / "expected.txt"), atol=0.003)
