"""Endless training views from a few photographs: other framings, skins, cameras and clutter than they show."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from probseg.phantoms.skin import CLUTTER, smooth_noise
from probseg.skin.views import SIDE, channels, resized, shrunk
from probseg.space import bounding_box

KEPT_SIDE = 256
_CLUTTER_CHANCE = {"ink": 0.15, "sticker": 0.15, "hair": 0.15, "plate": 0.2, "oil": 0.08, "ruler": 0.15, "frame": 0.2}
_UNIT = 128  # a transmittance of 1, in 8 bits


@dataclass(frozen=True, eq=False)
class Example:
    """A small copy of a training pair. Where skin surrounds the lesion, the two are also held apart.

    Attributes:
        mask: The cover (0 to 255) of the lesion and of unlabelled pixels, as two channels.
        box: The lesion's middle and extent, each as (x, y).
        pigment: The light that the lesion lets through, to be laid on any skin.
        texture: The skin's own pattern, with the lesion patched over.
    """

    rgb: np.ndarray
    mask: np.ndarray
    box: tuple[np.ndarray, np.ndarray]
    skin: np.ndarray
    pigment: np.ndarray | None = None
    texture: np.ndarray | None = None


def _spread(rgb: np.ndarray, known: np.ndarray) -> np.ndarray:
    """A smooth picture that follows `rgb` where it is `known`, and bridges the rest."""
    weight = resized(known.astype(np.float32), (24, 32))[..., None]
    values = np.dstack([resized(rgb * known[..., None].astype(np.float32), (24, 32)), weight])
    mixed: np.ndarray = np.sum(
        [share * cv2.GaussianBlur(values, (0, 0), sigma) for share, sigma in ((1, 2), (1e-2, 5), (1e-4, 16))], 0
    )
    return resized(np.ascontiguousarray(mixed[..., :3] / mixed[..., 3:]), known.shape) + 1


def example(rgb: np.ndarray, lesion: np.ndarray, known: np.ndarray) -> Example:
    """Prepare one photograph for `training_views`, given where the lesion is and where the labels are known."""
    rgb = shrunk(rgb, KEPT_SIDE)
    mask = resized(np.dstack([lesion, ~known]) * np.uint8(255), rgb.shape)
    inside = mask[..., 0] > 127
    rows, columns = bounding_box(inside if inside.any() else ~inside)
    start, stop = np.array([columns.start, rows.start]), np.array([columns.stop, rows.stop])
    box = ((start + stop) / 2, stop - start)
    away = cv2.distanceTransform((~inside).view(np.uint8), cv2.DIST_L2, 3) / (0.1 * box[1].mean() + 3)
    light = cv2.medianBlur(rgb.max(axis=2), 9)
    near = (away > 1) & (away < 2.5)
    if not (near.any() and inside.any() and known.all()):
        return Example(rgb, mask, box, rgb.mean(axis=(0, 1)))
    lit = cv2.erode((light > 0.7 * np.median(light[near])).view(np.uint8), np.ones((9, 9), np.uint8)) > 0
    bare = lit & (away > 1)
    skin = np.median(rgb[near], axis=0)
    if (
        skin.max() < 80
        or bare.mean() < 0.2
        or lit[near].mean() < 0.85
        or start.min() < 3
        or (inside.shape[::-1] - stop).min() < 3
    ):
        return Example(rgb, mask, box, skin)
    ratio = rgb / _spread(rgb, bare) - 1
    if ratio[bare].std() > 0.2:  # what passed for skin holds a rim or a mat of hair
        return Example(rgb, mask, box, skin)
    to_edge = cv2.distanceTransform(np.pad(lit | (away < 1), 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    pigment = ratio * ((1.6 - away).clip(0, 1) * (to_edge / 4).clip(0, 1))[..., None]
    texture = ratio * bare[..., None]
    for shift in ((0.5, 0.5), (0, 0.35), (0.4, 0)):
        moved = tuple(int(share * side) for share, side in zip(shift, inside.shape, strict=True))
        texture = np.where(bare[..., None], texture, np.roll(texture, moved, (0, 1)))
        bare = bare | np.roll(bare, moved, (0, 1))
    layers = [(_UNIT * (1 + layer)).round().clip(0, 255).astype(np.uint8) for layer in (pigment, texture)]
    return Example(rgb, mask, box, skin, *layers)


def _between(rng: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def _placement(middle: np.ndarray, extent: np.ndarray, angle: float = 0) -> np.ndarray:
    """The map from a view's pixels to a photograph's, for a view that spans `extent` round `middle`."""
    linear = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * extent / SIDE
    return np.column_stack([linear, middle - 0.5 - linear @ np.full(2, (SIDE - 1) / 2)])


def _warped(values: np.ndarray, placement: np.ndarray, outside: int | None = None) -> np.ndarray:
    """The view at `placement`; beyond the photograph it holds `outside`, or else a mirror image."""
    while np.abs(np.linalg.det(placement[:, :2])) > 5 and min(values.shape[:2]) > 8:
        values, placement = cv2.pyrDown(values), placement / 2
    border = cv2.BORDER_REFLECT if outside is None else cv2.BORDER_CONSTANT
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(values, placement, (SIDE, SIDE), None, flags, border, (outside or 0,) * 3)


def _frame(case: Example, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The start and stop of another photograph within this one: all of it, cut through the lesion, or beside it."""
    whole = np.zeros(2), np.array(case.mask.shape[1::-1], float)
    start, stop = (corner.copy() for corner in whole)
    middle, size = case.box
    for chance in (0.3, 0.2):  # sometimes a second cut, which may leave the lesion in a corner
        if rng.random() > chance:
            break
        axis, forwards = rng.integers(2), rng.random() < 0.5
        past = size[axis] * (rng.uniform(-0.45, 0.1) if rng.random() < 0.7 else 0.6)
        (start if forwards else stop)[axis] = middle[axis] + (past if forwards else -past)
    return (start, stop) if (stop - start).min() > 40 else whole


def _framing(case: Example, start: np.ndarray, stop: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """A window's middle and extent: the whole frame, or the lesion's part of it with a margin or without."""
    low, high = (np.clip(case.box[0] + side * case.box[1], start, stop) for side in (-0.5, 0.5))
    frame, size, kind = stop - start, high - low, rng.choice(["whole", "margin", "filled"], p=[0.4, 0.38, 0.22])
    if kind == "whole" or not size.all():
        extent = np.minimum(frame * rng.uniform(0.85, 1, 2), frame.min() * rng.uniform(1.4, 2.5))
        return start + frame * rng.normal(0.5, 0.05, 2), extent
    margin = _between(rng, 1.25, 2.8) if kind == "margin" else _between(rng, 0.7, 1.25)
    extent = np.maximum((size + size.mean()) / 2 * margin * rng.uniform(0.85, 1.15, 2), 24)
    return (low + high) / 2 + extent * rng.normal(0, rng.choice([0.05, 0.05, 0.15]), 2), np.minimum(extent, frame)


def _reframed(case: Example, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A part of the photograph itself, turned where there is room."""
    start, stop = _frame(case, rng)
    middle, extent = _framing(case, start, stop, rng)
    middle = middle.clip(start + extent / 2, stop - extent / 2)
    angle = rng.uniform(0, 7) if np.hypot(*extent) / 2 < np.minimum(middle - start, stop - middle).min() else 0
    placement = _placement(middle, extent, angle)
    return _warped(case.rgb, placement), _warped(case.mask, placement)


def _density(pigment: np.ndarray, placement: np.ndarray) -> np.ndarray:
    """How much of each colour a lesion absorbs, as a logarithm, in the view at `placement`."""
    return -np.log(np.maximum(_warped(pigment, placement, _UNIT), 2) * np.float32(1 / _UNIT))


def _depth(density: np.ndarray, cover: np.ndarray) -> float:
    """How much green a lesion absorbs on average."""
    return max(float((density[..., 1] * cover).sum() / (cover.sum() + 1)), 0.05)


def _unpigmented(density: np.ndarray, cover: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A lesion of the same shape with little melanin: pink with blood or milky, and flecked with scale or vessels."""
    body = cv2.GaussianBlur(cover, (0, 0), rng.uniform(0.7, 3)) * 0.6 + 0.4 * density[..., 1] / _depth(density, cover)
    tint = rng.uniform(0, 0.3) * np.array([0.2, 1, 0.6]) + rng.uniform(-0.1, 0.1) * np.array([0.4, 0.9, 1.4])
    flecks = (smooth_noise(cover.shape, rng.integers(20, 90), rng) - rng.uniform(0.3, 1.3)).clip(0, 1) * cover
    fleck = rng.uniform(0.17, 0.4) * np.array([(0.3, 1.3, 1), (-0.4, -0.9, -1.2), (1, 1.3, 1.5)][rng.integers(3)])
    return cv2.transform(cv2.merge([body, flecks]), np.column_stack([tint, fleck])) + rng.uniform(0, 0.25) * density


def _faded(density: np.ndarray, cover: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A lesion of the same shape and colour that is barely darker than the skin, with less of a dark core."""
    colour = (density * cover[..., None]).sum(axis=(0, 1)) / (cover.sum() + 1)
    flat = cv2.GaussianBlur(cover, (0, 0), rng.uniform(0.7, 2.5))[..., None] * colour
    return (density + rng.uniform(0.2, 0.8) * (flat - density)) * (_between(rng, 0.06, 0.2) / _depth(density, cover))


def _transplanted(layered: Sequence[Example], rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """One case's lesion, at any size, place and strength, on another's skin; or no lesion at all."""
    case, host, third = (layered[index] for index in rng.integers(len(layered), size=3))
    assert case.pigment is not None and host.texture is not None and third.pigment is not None
    extent = rng.uniform(0.8, 1.2, 2) * _between(rng, 100, 400)
    view = _warped(host.texture, _placement(rng.uniform(0, KEPT_SIDE, 2), extent, rng.uniform(0, 7)))
    view = (view * np.float32(1 / _UNIT) - 1) * np.float32(_between(rng, 0.6, 1.8)) + 1
    mask = np.zeros((SIDE, SIDE, 2), np.uint8)
    if rng.random() > 0.08:
        share = _between(rng, 0.07, 0.85)
        if share < 0.3 and rng.random() < 0.4:  # a broad, faint tan with the grain of real pigment, yet no lesion
            under = _placement(third.box[0], third.box[1] * _between(rng, 0.5, 1.3), rng.uniform(0, 7))
            density = _density(third.pigment, under)
            view *= np.exp(-density * rng.uniform(0.03, 0.1) / max(float(np.sqrt(np.square(density).mean())), 0.1))
        extent = case.box[1].mean() / share * rng.uniform(0.75, 1.3, 2)
        placement = _placement(case.box[0], extent, rng.uniform(0, 7))
        offset = rng.normal(0, 0.11, 2).clip(-0.3, 0.3)
        if rng.random() < 0.25:  # towards the edge, or over it
            offset[0] = 0.5 - share * rng.uniform(0, 0.7)
        placement[:, 2] += placement[:, :2] @ offset * SIDE
        mask = _warped(case.mask, placement, 0)
        density = _density(case.pigment, placement) * _between(rng, 0.45, 1.2)
        cover = mask[..., 0] * np.float32(1 / 255)
        if share > 0.15 and rng.random() < 0.25:
            density = _unpigmented(density, cover, rng)
        elif share > 0.15 and rng.random() < 0.25:
            density = _faded(density, cover, rng)
        view *= np.exp(-density)
    return cv2.convertScaleAbs(cv2.transform(view, np.diag((case.skin + third.skin) / 2))), mask


def _weathered(view: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The view on sun-damaged skin: freckles, and blotches of tan and redness."""
    freckles = (smooth_noise(view.shape, rng.integers(14, 56), rng) - rng.uniform(0.3, 2.2)).clip(0, 1.2)
    tan = freckles * _between(rng, 0.04, 0.22) + smooth_noise(view.shape, rng.integers(4, 16), rng) * rng.uniform(
        0, 0.04
    )
    red = smooth_noise(view.shape, rng.integers(3, 30), rng) * rng.uniform(0, 0.04)
    light = cv2.transform(cv2.merge([tan, red]), -np.array([[0.55, 0.2, -1], [0.95, 1, -1], [1.3, 0.8, -1]]))
    return cv2.multiply(view, light, dtype=cv2.CV_8U)


def _rephotographed(view: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The view through another camera: its saturation, tone curve, cast, uneven light, noise and focus."""
    saturation = _between(rng, 0.7, 1.3) if rng.random() > 0.015 else 0
    view = cv2.transform(view, saturation * np.eye(3) + (1 - saturation) / 3 + rng.normal(0, 0.02, (3, 3)))
    gains = np.exp(rng.normal(0, rng.choice([0.04, 0.15]), 3) + rng.normal(-0.08, 0.15))
    if rng.random() < 0.15:
        gains *= np.array([0.7, 0.58, 0.5]) ** rng.uniform(0.6, 1.6)  # darker skin
    curve = 180 * (np.arange(256)[:, None] / 180) ** _between(rng, 0.7, 1.4) * gains
    view = cv2.LUT(view, curve.clip(0, 255).astype(np.uint8)[None])
    if rng.random() < 0.5:
        x, y = (np.linspace(-1, 1, SIDE, dtype=np.float32) - rng.normal(0, 0.2) for _ in range(2))
        radius = ((x**2 + y[:, None] ** 2) / 2).clip(0, 1) ** rng.uniform(0.9, 2)
        light = 1 - rng.uniform(-0.1, 0.65) * radius + rng.normal(0, 0.05) * x
        view = cv2.multiply(view, cv2.merge([light, light, light ** rng.uniform(0.9, 1.2)]), dtype=cv2.CV_8U)
    if rng.random() < 0.1:
        view = cv2.add(view, rng.standard_normal(view.shape, np.float32) * _between(rng, 0.7, 5), dtype=cv2.CV_8U)
    return cv2.GaussianBlur(view, (0, 0), rng.uniform(0.4, 1.2)) if rng.random() < 0.3 else view


def _random_view(
    examples: Sequence[Example], layered: Sequence[Example], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    if moved := bool(layered) and rng.random() < 0.34:
        view, mask = _transplanted(layered, rng)
    else:
        view, mask = _reframed(examples[int(rng.integers(len(examples)))], rng)
    if rng.random() < (0.5 if moved else 0.12):
        view = _weathered(view, rng)
    lesion = mask[..., 0] > 127
    for kind, draw in CLUTTER.items():
        if rng.random() < _CLUTTER_CHANCE[kind] * (1 if lesion.any() else 1.7):
            view = draw(view, lesion, rng)
    view = _rephotographed(view, rng)
    if rng.random() < 0.5:
        view, mask = cv2.transpose(view), cv2.transpose(mask)
    if (flip := int(rng.integers(-1, 3))) < 2:
        view, mask = cv2.flip(view, flip), cv2.flip(mask, flip)
    return view, mask


def training_views(
    examples: Sequence[Example], count: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The channels of `count` random views, each with its truth: the lesion's cover, and how far that is known."""
    layered = [case for case in examples if case.pigment is not None]
    for _ in range(count):
        view, mask = _random_view(examples, layered, rng)
        truth = resized(mask, (SIDE // 2, SIDE // 2)) * np.float32(1 / 255)
        truth[..., 1] = 1 - truth[..., 1]
        yield channels(view), truth
