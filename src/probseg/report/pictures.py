"""Slices as encoded pictures."""

from collections.abc import Callable
from dataclasses import replace
from io import BytesIO
from typing import Any

import numpy as np
from PIL import Image as Picture

from probseg.io import label_colour
from probseg.report.pages import data_url
from probseg.report.planes import Plane, choose_planes, class_values, is_brain, upright
from probseg.segmentation import Segmentation
from probseg.space import Image, LabelMap, sparsely

HEAT = np.array([(20, 14, 54), (59, 82, 139), (33, 145, 140), (94, 201, 98), (253, 231, 37)])
BRAIN_MARGIN = 6.0
"""Millimetres shown round a brain: enough to see tissue that was missed, and too little to reach the face."""


def encode(pixels: np.ndarray, kind: str = "jpeg", **options: Any) -> bytes:
    buffer = BytesIO()
    Picture.fromarray(np.ascontiguousarray(pixels)).save(buffer, kind, quality=80, compress_level=1, **options)
    return buffer.getvalue()


def _sample(data: np.ndarray, ndim: int) -> np.ndarray:
    return data[sparsely(data.shape[:ndim], 48)]


def _to_bytes(values: np.ndarray, low: float, high: float) -> np.ndarray:
    scaled = (values.astype("f4") - np.float32(low)) * np.float32(255 / (high - low or 1))
    return np.fmin(np.fmax(scaled, 0), 255).astype("u1")  # fmax turns NaN into 0


def _span(values: np.ndarray) -> list[float]:
    finite = values[np.isfinite(values)].astype(float)
    return np.percentile(finite, [0.5, 99.5]).tolist() if finite.size else [0.0, 1.0]


def backdrop(result: Segmentation) -> Callable[[Plane, int], np.ndarray]:
    """A function that gives slices of the image as bytes. Of a head it gives only the brain, since faces identify."""
    shade, labels = _windowed(result), upright(result.labels)[0]
    if not is_brain(result.labels):
        return shade
    from scipy.ndimage import maximum_filter

    def brain_only(plane: Plane, position: int) -> np.ndarray:
        brain = plane.cut(labels, position) != 0
        reach = (BRAIN_MARGIN * np.divide(brain.shape, (plane.height, plane.width))).round().astype(int)
        return (shade(plane, position).T * maximum_filter(brain, 2 * reach + 1).T).T

    return brain_only


def _windowed(result: Segmentation) -> Callable[[Plane, int], np.ndarray]:
    """Slices of the image as bytes, windowed to what was labelled."""
    image = result.image or result.labels
    data, grid = upright(image)
    colour = isinstance(image, Image) and image.channels[:3] == ("R", "G", "B")
    if data.ndim > grid.ndim:
        data = data[..., :3] if colour else data[..., 0]
    if colour and data.dtype == np.uint8:
        return lambda plane, position: plane.cut(data, position)
    sample, labelled = _sample(data, grid.ndim), _sample(upright(result.labels)[0], grid.ndim) != 0
    low, high = _span(sample)
    if not colour and labelled.any():
        dark, bright = _span(sample[labelled])
        if bright > dark:
            low, high = max(low, dark - 1.25 * (bright - dark)), bright + 0.2 * (bright - dark)
    return lambda plane, position: _to_bytes(plane.cut(data, position), low, high)


def filmstrips(result: Segmentation) -> list[dict[str, Any]]:
    """For each plane, its slices one below another: once as the image, and once as class numbers."""
    shade, labels = backdrop(result), upright(result.labels)[0]
    strips = []
    for plane in choose_planes(result.labels):
        values = np.concatenate([plane.cut(labels, position) for position in plane.positions])
        numbers = np.zeros(values.shape, "u1")
        for number, value in enumerate(class_values(result.labels), 1):
            numbers[values == value] = number
        picture = np.concatenate([shade(plane, position) for position in plane.positions])
        strips.append(
            {"plane": plane, "image": data_url(encode(picture)), "labels": data_url(encode(numbers, "png"), "png")}
        )
    return strips


def _resized(pixels: np.ndarray, size: tuple[int, int], method: Picture.Resampling) -> Picture.Image:
    return Picture.fromarray(np.ascontiguousarray(pixels)).resize(size, method)


def thumbnail(result: Segmentation, height: int = 130) -> bytes:
    """The best slice of each plane with outlines, side by side, as a JPEG."""
    shade, labels = backdrop(result), upright(result.labels)[0]
    panels = []
    for plane in choose_planes(result.labels, close_up=True):
        size = (int(np.clip(round(height * plane.aspect), 1, 3 * height)), height)
        panel = np.array(_resized(shade(plane, plane.best), size, Picture.Resampling.BILINEAR).convert("RGB"))
        values = np.asarray(_resized(plane.cut(labels, plane.best).astype("i4"), size, Picture.Resampling.NEAREST))
        around = np.pad(values, 1, "edge")
        neighbours = (around[:-2, 1:-1], around[2:, 1:-1], around[1:-1, :-2], around[1:-1, 2:])
        border = np.minimum.reduce(neighbours) < values  # one side only, so that lines are one pixel wide
        for value in class_values(result.labels):
            panel[border & (values == value)] = label_colour(value)
        panels.append(panel)
    return encode(np.concatenate(panels, axis=1), subsampling=0)  # the default would wash out thin lines


def map_figure(result: Segmentation, name: str, plane: Plane) -> dict[str, Any]:
    """One slice of a further map: a corrected scan in grey, others in colour with their legend or range."""
    value = result.maps[name]
    if name.startswith("desc-preproc") and isinstance(value, Image):
        pixels = backdrop(replace(result, image=value))(plane, plane.best)
        return {"url": data_url(encode(pixels)), "legend": [], "range": None}
    values = plane.cut(upright(value)[0], plane.best)
    if isinstance(value, LabelMap):
        shown = np.unique(values)
        colours = np.array([label_colour(label) if label else (24, 24, 24) for label in shown.tolist()], "u1")
        pixels = colours.take(np.searchsorted(shown, values), axis=0)
        legend = [(text, label_colour(label)) for label, text in value.names.items() if label != 0]
        return {"url": data_url(encode(pixels)), "legend": legend, "range": None}
    values = values[..., 0] if value.channels else values
    low, high = _span(values[values != 0])
    ramp = np.column_stack([np.interp(np.arange(256), np.linspace(0, 255, len(HEAT)), part) for part in HEAT.T])
    pixels = ramp.astype("u1").take(_to_bytes(values, low, high), axis=0)
    return {"url": data_url(encode(pixels)), "legend": [], "range": (low, high)}
