"""The peer for organs, after ilastik: a random forest on multiscale features and coordinates, then the largest piece.

    python ct_forest.py train CASES FOREST | predict IMAGE FOREST LABELS | validate CASES

It works at the training scans' spacing, which spares it most of a fine scan's voxels. Scans must be stored in RAS.
"""

import csv
import sys
from pathlib import Path

import joblib
import nibabel
import numpy as np
from scipy import ndimage
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier

SAMPLES = 4000


def features(volume):
    scaled = (volume.clip(-125, 275) / 400).astype(np.float32)
    stack = multiscale_basic_features(scaled, sigma_min=1, sigma_max=8, workers=1).reshape(volume.size, -1)
    return np.c_[stack, np.indices(volume.shape, np.float32).reshape(3, -1).T / np.float32(volume.shape)]


def read(table):
    """Each case's features, labels and spacing."""
    for row in csv.DictReader(Path(table).read_text().splitlines()):
        image, labels = (nibabel.load(Path(table).parent / row[column]) for column in ("image", "labels"))
        yield features(image.get_fdata()), np.asarray(labels.dataobj), image.header.get_zooms()


def fit(cases):
    rng, rows, targets = np.random.default_rng(0), [], []
    for stack, labels, spacing in cases:  # noqa: B007 (the last spacing stands for all)
        for value in np.unique(labels):
            chosen = rng.choice(np.flatnonzero(labels == value), SAMPLES * (1 if value else 8))
            rows.append(stack[chosen])
            targets.append(labels.ravel()[chosen])
    forest = RandomForestClassifier(50, max_depth=14, max_samples=0.25, random_state=0)
    return forest.fit(np.concatenate(rows), np.concatenate(targets)), spacing


def decide(forest, stack, shape):
    labels = forest.predict(stack).reshape(shape)
    for value in np.unique(labels[labels > 0]):
        pieces, _ = ndimage.label(labels == value)
        labels[(pieces > 0) & (pieces != np.bincount(pieces[pieces > 0]).argmax())] = 0
    return labels


def train(table, path):
    joblib.dump(fit(read(table)), path)


def predict(source, path, output):
    (forest, spacing), image = joblib.load(path), nibabel.load(source)
    coarse = ndimage.zoom(image.get_fdata(dtype=np.float32), np.divide(image.header.get_zooms(), spacing), order=1)
    labels = ndimage.zoom(decide(forest, features(coarse), coarse.shape), np.divide(image.shape, coarse.shape), order=0)
    nibabel.Nifti1Image(labels.astype(np.uint8), image.affine).to_filename(output)


def validate(table):
    cases, scores = list(read(table)), []
    for number, (stack, truth, _) in enumerate(cases):
        labels = decide(fit(cases[:number] + cases[number + 1 :])[0], stack, truth.shape)
        pairs = [(labels == value, truth == value) for value in range(1, 5)]
        scores.append([2 * np.sum(a & b) / (a.sum() + b.sum()) for a, b in pairs])
    print(*np.mean(scores, 0), np.mean(scores), np.min(scores))


if __name__ == "__main__":
    {"train": train, "predict": predict, "validate": validate}[sys.argv[1]](*sys.argv[2:])
