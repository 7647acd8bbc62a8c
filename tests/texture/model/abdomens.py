"""Phantom cases, and the models that several test modules share."""

from dataclasses import replace
from functools import cache

import numpy as np

from probseg import texture
from probseg.io import Case
from probseg.metrics import dice
from probseg.phantoms import abdomen_phantom

ORGANS = ("liver", "spleen", "kidney_right", "kidney_left")
QUICK = {"working_spacing": 4.0}


@cache
def abdomen(seed, **details):
    return abdomen_phantom(seed, **{"spacing": 4.0, "tumours": 2, **details})


def cases(count=2):
    return [Case(f"patient{seed}", *abdomen(seed)) for seed in range(count)]


@cache
def model():
    return texture.train(cases(), **QUICK)


@cache
def held_out():
    return texture.predict(abdomen(7)[0], model())


def liver_case(seed, **details):
    """A tumour inside a mask of the liver."""
    image, labels = abdomen(seed, **details)
    return Case(str(seed), image, replace(labels, data=labels.data * (labels.data == 5)), np.isin(labels.data, (1, 5)))


@cache
def tumour_model():
    return texture.train([liver_case(0), liver_case(1)])


def overlaps(result, truth):
    return {
        name: dice(result.labels.data == value, truth.data == value) for value, name in truth.names.items() if value
    }


def codes(result):
    return {flag.code for flag in result.flags}
