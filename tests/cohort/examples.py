"""Small cases for the walker, the quickest method, to exercise what cohorts do for every method."""

import os
from pathlib import Path

import nibabel as nib
import numpy as np

from probseg.io import read_table

AFFINE = np.array([[-2.0, 0, 0, 20], [0, 2, 0, -10], [0, 0, 3, 5], [0, 0, 0, 1]])
DISTANCE = np.linalg.norm(np.indices((16, 18, 14)) - 7.5, axis=0)


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(data, AFFINE), path)
    return path


def ball(path, radius=4.0, seed=0):
    return write(
        path, (100 * (radius > DISTANCE) + np.random.default_rng(seed).normal(0, 3, DISTANCE.shape)).astype("f4")
    )


def truth(path, radius=4.0):
    return write(path, np.where(radius > DISTANCE, 1, 2).astype("u1"))


def seeds(path):
    return write(path, ((DISTANCE < 2) + 2 * (DISTANCE > 8)).astype("u1"))


def cohort(root, names=("a", "b", "c")):
    """A folder of images, and the seeds that suit them all."""
    for index, name in enumerate(names):
        ball(root / "in" / f"{name}.nii.gz", seed=index)
    return root / "in", seeds(root / "seeds.nii.gz")


def summary(folder):
    return {row["id"]: row for row in read_table(folder / "summary.csv")}


def stamps(folder):
    """Unlike `rglob`, `os.walk` passes over a folder that a running command has just removed."""
    paths = (Path(place, name) for place, _, names in os.walk(folder) for name in names)
    return {path.name: path.stat().st_mtime_ns for path in paths if path.name.endswith("_dseg.nii.gz")}
