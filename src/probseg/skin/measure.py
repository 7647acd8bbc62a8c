"""A lesion's size, shape and colour. The formulas are in docs/skin.md."""

import cv2
import numpy as np

from probseg.skin.regions import distance_from, joined, outlines
from probseg.skin.views import resized, shrunk
from probseg.space import Grid, bounding_box

_SIDE = 256
"""Colour and asymmetry are measured with the lesion's box at about this size, so the camera's pixels do not count."""


def _perimeter(border: np.ndarray, steps: np.ndarray) -> float:
    """The length of a closed border of pixel centres, without the staircase that would add 5% to a circle."""
    sigma = max(1.5, len(border) / 400)
    waves = np.fft.fft(border @ (steps * [1, 1j]))
    # A Gaussian alone shrinks curves; applying it again to what it removed keeps all but the shortest waves whole.
    gain = 1 - (1 - np.exp(-2 * (np.pi * sigma * np.fft.fftfreq(len(border))) ** 2)) ** 2
    smooth = np.fft.ifft(waves * gain)
    inset = 0.45 * steps.mean()  # how far the centres of border pixels lie inside the edge, on average
    return float(np.abs(smooth - np.roll(smooth, 1)).sum() + 2 * np.pi * inset)


def _diameter(borders: list[np.ndarray], steps: np.ndarray) -> float:
    hull = cv2.convexHull(np.concatenate(borders))[:, 0] @ (steps * [1, 1j])
    return float(np.abs(hull[:, None] - hull).max() + steps.mean() / 2)


def _asymmetry(cover: np.ndarray) -> float:
    """The share of the area that leaves the lesion when it is mirrored about a principal axis, averaged over both."""
    moments = cv2.moments(cover)
    centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
    twice = np.arctan2(2 * moments["mu11"], moments["mu20"] - moments["mu02"])
    mirror = np.array([[np.cos(twice), np.sin(twice)], [np.sin(twice), -np.cos(twice)]])
    images = (
        cv2.warpAffine(cover, np.column_stack([m, centre - m @ centre]), cover.shape[::-1]) for m in (mirror, -mirror)
    )
    return float(np.mean([1 - np.minimum(cover, image).sum() / moments["m00"] for image in images]))


def colour_measures(rgb: np.ndarray, inside: np.ndarray) -> dict[str, float]:
    """Differences in CIELAB: between lesion and skin, within the lesion, and across the border."""
    lab = cv2.cvtColor(cv2.medianBlur(rgb, 3) * np.float32(1 / 255), cv2.COLOR_RGB2Lab)
    depth, height = distance_from(~inside), distance_from(inside)
    radius = np.sqrt(inside.sum() / np.pi)
    lesion = lab[inside]
    values = {"colour_spread": float(np.sqrt(lesion.var(axis=0, dtype=float).sum()))}
    around = ~inside & (height <= 0.3 * radius + 1)
    if around.any():
        values["contrast"] = float(np.linalg.norm(lesion.mean(axis=0, dtype=float) - np.median(lab[around], axis=0)))
        # The colour at each distance from the border, out to 0.4 radii on either side, in steps of 0.04 radii.
        ring = np.floor(np.where(inside, 0.5 - depth, height - 0.5) / (0.04 * radius)).clip(-11, 10).astype(int) + 11
        counts = np.bincount(ring.ravel(), minlength=22)
        sums = np.stack([np.bincount(ring.ravel(), plane.ravel(), 22) for plane in np.moveaxis(lab, -1, 0)], 1)
        used = np.flatnonzero(counts[1:-1]) + 1
        if len(used) > 3:
            profile = sums[used] / counts[used, None]
            steepest = np.linalg.norm(profile[3:] - profile[:-3], axis=1).max()
            values["border_sharpness"] = float(
                steepest / (np.linalg.norm(profile[:, None] - profile, axis=2).max() + 1e-6)
            )
    return values


def _is_cut(rgb: np.ndarray, borders: list[np.ndarray]) -> bool:
    """Whether the border meets the photograph's edge, or a black rim that reaches a corner."""
    small = shrunk(rgb[:: max(1, len(rgb) // 256), :: max(1, len(rgb) // 256)], 128)
    light = small.max(axis=2)
    corners = np.zeros(light.shape, bool)
    corners[[0, 0, -1, -1], [0, -1, 0, -1]] = True
    rim = cv2.dilate(joined(light < 0.25 * np.percentile(light, 90), corners).view(np.uint8), np.ones((5, 5), np.uint8))
    shares = (np.concatenate(borders) + 0.5) / rgb.shape[1::-1]
    x, y = (shares * light.shape[::-1]).astype(int).T
    return bool(rim[y, x].any() or (np.minimum(shares, 1 - shares) * rgb.shape[1::-1] < 1).any())


def measure(rgb: np.ndarray, mask: np.ndarray, grid: Grid) -> dict[str, float | bool]:
    """The measurements of the lesion `mask`, with lengths in the grid's unit. An empty mask has only an area."""
    pixels = int(np.count_nonzero(mask))
    area = pixels * grid.voxel_size
    values: dict[str, float | bool] = {"area_px" if grid.unit == "px" else "area_mm2": area}
    values["area_share"] = pixels / mask.size
    if not pixels:
        return values
    steps = grid.spacing[::-1]
    borders = outlines(mask)
    perimeter = sum(_perimeter(border, steps) for border in borders)
    box = bounding_box(mask, int(0.4 * np.sqrt(pixels / np.pi)) + 2)
    sides = np.array(mask[box].shape) * grid.spacing
    # OpenCV's moments would take a picture of two columns for a list of points.
    shape = tuple(np.maximum(sides / sides.max() * _SIDE, 3).round().astype(int))
    cover = resized(mask[box].view(np.uint8) * np.uint8(255), shape)
    return values | {
        f"diameter_{grid.unit}": _diameter(borders, steps),
        f"perimeter_{grid.unit}": perimeter,
        "asymmetry": _asymmetry(cover.astype(np.float32)),
        "border_irregularity": max(1.0, perimeter**2 / (4 * np.pi * area)),
        **colour_measures(resized(rgb[box], shape), cover > cover.max() // 2),
        "cut_by_frame": _is_cut(rgb, borders),
    }
