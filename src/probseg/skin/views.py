"""What the network looks at: a square view of part of a photograph, as channels that discount the camera."""

import cv2
import numpy as np

SIDE = 128
"""The side of a view in pixels. Its channels, and the network's answer, have half that."""

CHANNELS = 9

DENSITY = np.log((np.arange(256) + 12) / 160).astype(np.float32)
"""The logarithm of each 8-bit level, in which a colour cast or a shadow only adds a constant."""

_OPPONENT = np.array([[0.25, 0.35, 0.4], [2, -2, 0], [0.7, 1.3, -2]], np.float32)
_HAIR = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
_RADIUS = np.hypot(*np.meshgrid(*[np.linspace(-1, 1, SIDE // 2, dtype=np.float32)] * 2))


def resized(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """`values` with `shape` rows and columns: averaged where that is fewer, else interpolated."""
    while values.shape[0] >= 2 * shape[0] and values.shape[1] >= 2 * shape[1]:  # halving has a fast path
        if values.shape[0] % 2 or values.shape[1] % 2:
            values = cv2.resize(values, (values.shape[1] // 2, values.shape[0] // 2), interpolation=cv2.INTER_LINEAR)
        else:
            values = cv2.resize(values, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    fewer = shape[0] * shape[1] < values.shape[0] * values.shape[1]
    return cv2.resize(values, (shape[1], shape[0]), interpolation=cv2.INTER_AREA if fewer else cv2.INTER_LINEAR)


def shrunk(values: np.ndarray, longest: int) -> np.ndarray:
    """`values` with no side above `longest`, in the same proportions."""
    scale = longest / max(values.shape[:2])
    return values if scale >= 1 else resized(values, tuple(max(1, round(side * scale)) for side in values.shape[:2]))


def opponent_colour(rgb: np.ndarray) -> np.ndarray:
    """Lightness, red against green, and yellow against blue, all of logarithms."""
    return cv2.transform(cv2.LUT(rgb, DENSITY), _OPPONENT)


def hairless_colour(rgb: np.ndarray) -> np.ndarray:
    """`opponent_colour` without thin dark lines or noise."""
    closed = cv2.morphologyEx(rgb, cv2.MORPH_CLOSE, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
    return cv2.GaussianBlur(opponent_colour(cv2.medianBlur(closed, 3)), (0, 0), 0.7)


def channels(view: np.ndarray) -> np.ndarray:
    """Colour relative to the skin (3), the same without hair, texture, plain colour (3), and distance from the middle.

    The skin is the brighter half of the view. Relative colours are divided by the view's contrast, down to a floor,
    so that a faint lesion looks like a clear one while plain skin stays plain.
    """
    half = (SIDE // 2, SIDE // 2)
    fine = opponent_colour(view)
    colour = resized(fine, half)
    lightness = cv2.extractChannel(fine, 0)
    hairless = resized(cv2.morphologyEx(lightness, cv2.MORPH_CLOSE, _HAIR), half)
    texture = resized(np.abs(lightness - cv2.blur(lightness, (3, 3))), half)
    sample = colour[1::3, 1::3].reshape(-1, 3)
    skin = np.sort(sample[np.argsort(sample[:, 0], kind="stable")[len(sample) // 2 :]], axis=0)[len(sample) // 4]
    relative = cv2.transform(colour, np.column_stack([np.eye(3), -skin]))
    gain = 1 / (0.06 + np.sqrt(np.square(relative[12:-12, 12:-12]).mean()))
    return cv2.merge(
        [
            np.arcsinh(relative * gain),
            np.arcsinh((hairless - skin[0]) * gain),
            0.7 * np.log(0.3 + 50 * texture),
            0.6 * colour,
            2 * _RADIUS - 1.5,
        ]
    )


def densities(channels: np.ndarray) -> np.ndarray:
    """The logarithms of red, green and blue, back from the plain colour among a view's `channels`."""
    return channels[..., 5:8] @ np.linalg.inv(0.6 * _OPPONENT).T
