"""What `commands.py` sets each job beside: the quickest common way to a like result, or else bare reading.

A baseline returns the arrays that a command would then write, if any.
"""

import csv
import zipfile
from pathlib import Path

import cv2
import nibabel
import numpy as np
from medpy.metric import binary
from PIL import Image
from scipy import ndimage
from skimage.feature import graycomatrix, graycoprops
from skimage.segmentation import watershed
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis


def read(path):
    return np.asarray(nibabel.load(path).dataobj if ".nii" in path.name else Image.open(path))


def write(arrays, path):
    for array in arrays:
        nibabel.Nifti1Image(array, np.eye(4)).to_filename(path)


def statistics(scan):
    values = read(scan)
    values.min(), values.max(), values.mean()


def local_variance(scan):
    values = read(scan).astype(np.float32)
    mean = ndimage.uniform_filter(values, 5)
    return [mean, ndimage.uniform_filter(values**2, 5) - mean**2]


def slice_matrices(scan, mask):
    levels = (read(scan).clip(-100, 299) + 100) // 13 * (read(mask) > 0)
    for plane in levels.astype(np.uint8).T:
        matrix = graycomatrix(plane, [1], np.arange(4) * np.pi / 4, 32, symmetric=True, normed=True)
        graycoprops(matrix, "contrast")


def product(maps):
    """Of a result's class maps with themselves, read twice as two results would be."""
    joint = np.array([read(path) * read(path) for path in maps])
    joint /= np.maximum(joint.sum(axis=0), 1e-30)
    return [*joint, joint.argmax(axis=0).astype(np.uint8)]


def dice_and_distance(labels, truth):
    found, true = read(labels) == 1, read(truth) == 1
    binary.dc(found, true), binary.hd95(found, true)


def largest_bright_piece(head):
    values = read(head)
    pieces, _ = ndimage.label(ndimage.binary_opening(values > values.mean(), iterations=4))
    ndimage.binary_fill_holes(pieces == np.bincount(pieces[pieces > 0]).argmax())


def otsu(photograph):
    grey = cv2.GaussianBlur(cv2.cvtColor(read(photograph), cv2.COLOR_RGB2GRAY), (0, 0), 3)
    return [cv2.threshold(grey, 0, 1, cv2.THRESH_BINARY_INV | cv2.THRESH_OTSU)[1]]


def flood(photograph, seeds):
    grey = cv2.cvtColor(read(photograph), cv2.COLOR_RGB2GRAY)
    return [watershed(ndimage.morphological_gradient(grey, 3), read(seeds)).astype(np.uint8)]


def discriminant(cases):
    colours = np.concatenate([read(case.image)[::4, ::4].reshape(-1, 3) for case in cases])
    LinearDiscriminantAnalysis().fit(colours, np.concatenate([read(case.labels)[::4, ::4].ravel() for case in cases]))


def unzip(path):
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            archive.read(name)


def read_rows(table):
    with table.open(newline="") as file:
        return list(csv.DictReader(file))


def find_files(table):
    return all(Path(row[column]).exists() for row in read_rows(table) for column in ("image", "labels"))


def write_rows(rows, table):
    with table.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
