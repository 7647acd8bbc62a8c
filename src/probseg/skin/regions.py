"""Connected regions of 2-D masks."""

import cv2
import numpy as np


def main_region(probability: np.ndarray, level: float) -> np.ndarray:
    """The connected region above `level` with the most probability, counting the middle of the frame for more."""
    count, parts = cv2.connectedComponents((probability > level).view(np.uint8), connectivity=4)
    if count == 1:
        return parts > 0
    y, x = (np.linspace(-1, 1, side) for side in probability.shape)
    weights = probability**2 * np.exp(-1.5 * (x**2 + y[:, None] ** 2))
    return parts == 1 + np.bincount(parts.ravel(), weights.ravel())[1:].argmax()


def joined(mask: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """The connected regions of `mask` that hold a mark."""
    count, parts = cv2.connectedComponents(mask.view(np.uint8), connectivity=4)
    kept = np.zeros(count, bool)
    kept[np.asarray(parts[marks & mask], int)] = True
    return kept[np.asarray(parts, np.int32)]


def outlines(mask: np.ndarray) -> list[np.ndarray]:
    """The outer border of each region, as (x, y) of every pixel on it, the longest first."""
    found = cv2.findContours(np.ascontiguousarray(mask).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    return sorted((outline[:, 0] for outline in found), key=len, reverse=True)


def filled(mask: np.ndarray, borders: list[np.ndarray]) -> np.ndarray:
    """All that some of a mask's `outlines` enclose."""
    return cv2.drawContours(np.zeros(mask.shape, np.uint8), borders, -1, 1, cv2.FILLED).view(bool)


def touched(marks: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The marks on a grid of another `shape`, where none is lost however thin it is."""
    result = cv2.resize(marks.astype(np.uint8), shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT).view(bool)
    rows, columns = np.nonzero(marks)
    result[rows * shape[0] // marks.shape[0], columns * shape[1] // marks.shape[1]] = True
    return result


def distance_from(mask: np.ndarray) -> np.ndarray:
    """Each pixel's distance from the nearest pixel of `mask`; huge if that is empty."""
    return cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 5)


def heart(region: np.ndarray) -> np.ndarray:
    """The pixels in the very middle of a region."""
    depth = distance_from(~np.pad(region, 1))[1:-1, 1:-1]
    return depth > 0.9 * depth.max()
