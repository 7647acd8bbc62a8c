"""Dermoscopy-like phantoms, and the clutter of real photographs, which training also draws on its examples.

Each kind of clutter takes 8-bit RGB, the lesion's mask and a generator, and returns new RGB.
"""

from collections.abc import Callable, Mapping, Sequence

import cv2
import numpy as np

from probseg.space import Grid, Image, LabelMap


def smooth_noise(shape: tuple[int, ...], cells: int | np.integer, rng: np.random.Generator) -> np.ndarray:
    """Smooth noise of about unit spread, with `cells` bumps along each side."""
    return cv2.resize(rng.standard_normal((cells, cells), np.float32), shape[1::-1], interpolation=cv2.INTER_CUBIC)


def _painted(rgb: np.ndarray, cover: np.ndarray, colour: np.ndarray | Sequence[float]) -> np.ndarray:
    """`rgb` under a colour, or another picture, whose opacity is `cover` (0 to 1)."""
    paint = np.asarray(colour).clip(0, 255).astype(np.uint8)
    paint = np.tile(paint, (*cover.shape, 1)) if paint.ndim == 1 else paint
    cover = cover.astype(np.float32, copy=False)
    return cv2.blendLinear(paint, rgb, cover, 1 - cover)


def _strokes(shape: tuple[int, ...], lines: Sequence[np.ndarray], width: float) -> np.ndarray:
    """The cover of polylines, given as (x, y) in pixels."""
    canvas = np.zeros(shape[:2], np.uint8)
    points = [(16 * line).astype(np.int32) for line in lines]
    cv2.polylines(canvas, points, False, 255, max(1, round(width)), cv2.LINE_AA, 4)
    return canvas * np.float32(min(width, 1) / 255)


def _offsets(shape: tuple[int, ...], x: float, y: float) -> tuple[np.ndarray, np.ndarray]:
    return np.arange(shape[1], dtype=np.float32) - float(x), np.arange(shape[0], dtype=np.float32)[:, None] - float(y)


def _clear_of(lesion: np.ndarray) -> np.ndarray:
    """Each pixel's distance from the lesion."""
    return np.minimum(cv2.distanceTransform((~lesion).view(np.uint8), cv2.DIST_L2, 3), max(lesion.shape))


def _hair(rgb: np.ndarray, lesion: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    side, count = max(lesion.shape), int(rng.integers(3, 35))
    heading = rng.uniform(0, 7) + rng.normal(0, rng.uniform(0.2, 2), (count, 1))
    heading = heading + rng.normal(0, 0.1, (count, 1)) * np.arange(14)
    steps = np.stack([np.cos(heading), np.sin(heading)], -1) * side * rng.uniform(0.01, 0.07, (count, 1, 1))
    path = steps.cumsum(axis=1)
    lines = path - path[:, 7:8] + rng.uniform(0, 1, (count, 1, 2)) * lesion.shape[::-1]
    colour = np.array([1, 0.75, 0.6]) * rng.uniform(10, 110) if rng.random() < 0.85 else np.full(3, 225)
    return _painted(rgb, _strokes(rgb.shape, list(lines), side * rng.uniform(0.002, 0.008)), colour)


def _ruler(rgb: np.ndarray, lesion: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    side, angle, bearing = max(lesion.shape), rng.uniform(0, 7), rng.uniform(0.22, 0.48)
    along, across = np.array([np.cos(angle), np.sin(angle)]), np.array([-np.sin(angle), np.cos(angle)])
    ticks = np.linspace(-1, 1, rng.integers(8, 40))[:, None] * rng.uniform(0.15, 0.45) * side * along
    feet = (0.5 + bearing * across) * lesion.shape[::-1] + ticks
    lines = [*np.stack([feet, feet + across * side * rng.uniform(0.015, 0.07)], 1), feet[[0, -1]]]
    return _painted(rgb, _strokes(rgb.shape, lines, side * rng.uniform(0.002, 0.012)), (25, 20, 20))


def _ink(rgb: np.ndarray, lesion: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    side, clear = max(lesion.shape), _clear_of(lesion)
    width = side * rng.uniform(0.015, 0.06)
    if rng.random() < 0.3:  # a broken ring round the lesion
        ring = 1 - np.abs(clear - width - side * rng.uniform(0, 0.15)) / width
        cover = ring.clip(0, 1) * (0.5 + smooth_noise(rgb.shape, 5, rng)).clip(0, 1)
    else:
        spots = rng.uniform(0.1, 0.9, (rng.integers(1, 6), 1, 2)) * lesion.shape[::-1]
        lines = spots + rng.normal(0, side * rng.uniform(0.005, 0.05), (len(spots), 3, 2))
        cover = cv2.GaussianBlur(_strokes(rgb.shape, list(lines), width), (0, 0), side / 150)
        cover *= (clear / width).clip(0, 1)
    cover *= (rng.uniform(0.5, 1.1) + 0.2 * smooth_noise(rgb.shape, 40, rng)).clip(0, 1)
    violet = np.array([rng.uniform(0.3, 0.9), rng.uniform(0.15, 0.5), 1]) * rng.uniform(70, 170)
    return _painted(rgb, cover, violet)


def _sticker(rgb: np.ndarray, lesion: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    side, clear = max(lesion.shape), _clear_of(lesion)
    for _ in range(rng.integers(1, 3)):
        angle, radius = rng.uniform(0, 7), side * rng.uniform(0.12, 0.6)
        x, y = (0.5 + rng.uniform(0.35, 0.75) * np.array([np.cos(angle), np.sin(angle)])) * lesion.shape[::-1]
        distance = cv2.magnitude(*map(np.ascontiguousarray, np.broadcast_arrays(*_offsets(rgb.shape, x, y))))
        radius = min(radius, distance[clear < 0.03 * side].min(initial=np.inf))
        warm = rng.random() < 0.35  # red and orange are nearest to a lesion's colour, so they are drawn more often
        shade = rng.uniform((0, 170, 180), (28, 255, 255)) if warm else rng.uniform((20, 70, 130), (174, 255, 255))
        colour = cv2.cvtColor(shade.astype(np.uint8)[None, None], cv2.COLOR_HSV2RGB)[0, 0]
        weave = rng.uniform(0, 0.1) * smooth_noise(rgb.shape, rng.integers(40, 130), rng)
        rgb = _painted(
            rgb,
            (radius - distance).clip(0, 1),
            cv2.merge([level + weave * (330.0 - level) for level in colour.tolist()]),
        )
    return rgb


def _frame(rgb: np.ndarray, lesion: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The dark rim of the dermatoscope's tube, or bars along the edges."""
    rows, columns = lesion.shape
    x, y = _offsets(rgb.shape, columns * rng.normal(0.5, 0.015), rows * rng.normal(0.5, 0.015))
    x, y = np.abs(x) * 2 / columns, np.abs(y) * 2 / rows
    if rng.random() < 0.8:
        reach = np.sqrt(x**2 + (y * rng.uniform(0.65, 1)) ** 2)
        start = max(rng.uniform(0.7, 1.2), min(reach[lesion].max(initial=0), 1.05))
    else:
        reach = np.maximum(x * rng.uniform(0.8, 1), y * rng.uniform(0.8, 1))
        start = max(rng.uniform(0.75, 0.95), min(reach[lesion].max(initial=0), 0.93))
    cover = ((reach - start) / rng.uniform(0.01, 0.18)).clip(0, 1)
    return _painted(rgb, cover, rng.uniform(0, 45) * rng.uniform(0.7, 1, 3))


def _plate(rgb: np.ndarray, lesion: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The edge of the contact fluid, beyond which the skin looks paler."""
    x, y = _offsets(rgb.shape, *(rng.normal(0.5, 0.06, 2) * lesion.shape[::-1]))
    reach = np.sqrt((x * rng.uniform(0.7, 1.3)) ** 2 + y**2) / max(lesion.shape)
    reach += rng.uniform(0, 0.04) * smooth_noise(rgb.shape, 4, rng)
    beyond = reach - max(rng.uniform(0.3, 0.55), reach[lesion].max(initial=0) + 0.08)
    line = rng.uniform(0, 0.3) * (1 - np.abs(beyond) / rng.uniform(0.008, 0.03)).clip(0, 1)
    haze = rng.uniform(0.05, 0.45) * (beyond / rng.uniform(0.01, 0.15)).clip(0, 1)
    hazy = _painted(rgb, haze, rng.uniform(140, 245) * rng.uniform(0.92, 1.05, 3))
    return _painted(hazy, line, np.full(3, rng.choice([70, 250])))


def _oil(rgb: np.ndarray, lesion: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Bubbles in the contact fluid, and its glare."""
    side, count = max(lesion.shape), int(rng.integers(3, 25))
    turn = np.linspace(0, 2 * np.pi, 16)
    circles = np.column_stack([np.cos(turn), np.sin(turn)]) * side * rng.exponential(0.015, (count, 1, 1))
    cover = _strokes(rgb.shape, list(circles + rng.uniform(0, 1, (count, 1, 2)) * lesion.shape[::-1]), side / 200)
    return _painted(rgb, np.maximum(cover, 0.4 * (smooth_noise(rgb.shape, 6, rng) - 1.3).clip(0, 1)), (245, 245, 250))


CLUTTER: Mapping[str, Callable[[np.ndarray, np.ndarray, np.random.Generator], np.ndarray]] = {
    "ink": _ink,
    "sticker": _sticker,
    "hair": _hair,
    "plate": _plate,
    "oil": _oil,
    "ruler": _ruler,
    "frame": _frame,
}
"""Each kind by name, from the skin upwards."""


def skin_phantom(
    seed: int = 0,
    *,
    shape: tuple[int, int] = (384, 512),
    size: float = 0.25,
    contrast: float = 1.0,
    blur: float = 0.03,
    centre: tuple[float, float] = (0.5, 0.5),
    skin: tuple[int, int, int] = (222, 178, 158),
    clutter: Sequence[str] = (),
) -> tuple[Image, LabelMap]:
    """A photograph of a mottled brown lesion, and its true mask.

    Args:
        size: The lesion's mean radius as a share of the shorter side; 0 leaves plain skin.
        contrast: The pigment's density; 0.2 is faint.
        blur: The width of the border as a share of the radius.
        centre: The lesion's row and column as shares of the frame.
        clutter: Any of "ink", "sticker", "hair", "plate", "oil", "ruler" and "frame".
    """
    rng = np.random.default_rng(seed)
    x, y = _offsets(shape, centre[1] * shape[1], centre[0] * shape[0])
    angle = np.arctan2(y, x)
    outline = 1 + sum(rng.normal(0, 0.14 / lobes) * np.cos(lobes * angle + rng.uniform(0, 7)) for lobes in range(2, 9))
    depth = 1 - np.hypot(x, y) / (size * min(shape) * outline) if size else np.full(shape, -np.inf)
    mottle = 0.16 * smooth_noise(shape, 14, rng) + 0.1 * smooth_noise(shape, 70, rng)
    pigment = contrast * (0.5 + 0.5 * np.tanh(depth / blur)) * (0.85 + 0.5 * depth.clip(0, 1) + mottle)
    shade = 0.015 * smooth_noise(shape, 4, rng) + 0.01 * smooth_noise(shape, 90, rng) + rng.normal(0, 0.008, shape)
    rgb = (skin * np.exp(shade[..., None] - pigment[..., None] * (0.5, 0.85, 1.05))).clip(0, 255).astype(np.uint8)
    lesion = depth > 0
    for kind in sorted(clutter, key=list(CLUTTER).index):
        rgb = CLUTTER[kind](rgb, lesion, rng)
    grid = Grid.regular(shape)
    return Image(rgb, grid, ("R", "G", "B")), LabelMap(lesion.astype(np.uint8), grid, {0: "background", 1: "lesion"})
