"""Small brain phantoms, and the result that other runs are compared with."""

from functools import cache, partial

import numpy as np

import probseg
from probseg.phantoms import brain_phantom

phantom = partial(brain_phantom, spacing=3.0)


def dice(found, truth):
    """Of GM, WM and CSF."""
    found, truth = np.asarray(found), np.asarray(truth)
    return np.array([2 * np.sum((found == k) & (truth == k)) / np.sum([found == k, truth == k]) for k in (1, 2, 3)])


def segment(image, truth, **options):
    return probseg.brain.segment(image, truth.data > 0, **options)


def codes(result):
    return {flag.code for flag in result.flags}


@cache
def plain():
    image, truth = phantom()
    return image, truth, segment(image, truth)
