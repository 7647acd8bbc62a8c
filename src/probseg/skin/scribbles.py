"""A user's corrections: strokes on the lesion or on the skin, which spread over like colours."""

import cv2
import numpy as np

from probseg.errors import InputError
from probseg.io import Source, load_labels
from probseg.skin.locate import Look
from probseg.skin.photograph import eight_bit, load_picture
from probseg.skin.regions import distance_from, heart, joined, main_region, outlines, touched
from probseg.skin.seeding import LESION, SEED_NAMES, SKIN
from probseg.skin.views import hairless_colour
from probseg.space import Image
from probseg.walker import random_walker


def _by_colour(source: Source, numbered: np.ndarray) -> np.ndarray:
    """Pure red is lesion and pure green is skin, even where only one is used. A soft brush's dim edge is neither."""
    picture = load_picture(source)
    if picture.channels[:3] != ("R", "G", "B") or picture.grid.shape != numbered.shape:
        return numbered
    colours = eight_bit(picture)[numbered != 0]
    red, green = ((colours[:, own] > 127) & (colours[:, [1 - own, 2]].max(axis=1) < 80) for own in (0, 1))
    if not (red | green).any() or not (red | green | (colours.max(axis=1) <= 127)).all():
        return numbered
    marks = np.zeros(numbered.shape, np.uint8)
    marks[numbered != 0] = np.select([red, green], [LESION, SKIN])
    return marks


def read_scribbles(source: Source, image: Image) -> dict[int, np.ndarray]:
    """The pixels of each kind of stroke that is present. A black-and-white mask marks only lesion."""
    marks = _by_colour(source, load_labels(source, image, names=SEED_NAMES, what="seeds").data)
    strokes = {LESION: (marks == LESION) | (marks == 255), SKIN: marks == SKIN}
    stray = marks[(marks != 0) & ~strokes[LESION] & ~strokes[SKIN]]
    if stray.size or not marks.any():
        problem = f"hold the value {stray[0]}" if stray.size else "are empty"
        raise InputError(f"The seeds {problem}; paint 1 (or red) on the lesion and 2 (or green) on the skin, over 0.")
    return {kind: marked for kind, marked in strokes.items() if marked.any()}


def _rejected(probability: np.ndarray, lesion: np.ndarray, skin: np.ndarray) -> np.ndarray:
    """All but the other regions, if a skin stroke crosses the very heart of the main one, which no stroke claims."""
    main = main_region(probability, 0.5)
    others = (probability > 0.5) & ~main
    if (main & lesion).any() or not (skin & heart(main)).any():
        return np.zeros_like(main)
    return (distance_from(others) > 4) | main


def bridged(strokes: dict[int, np.ndarray], unmarked: Look) -> np.ndarray:
    """The lesion strokes, each joined by a line to the lesion of the `unmarked` look if it lies just beside that.

    Such a stroke adds a part that was missed. On its own it would choose another lesion, and drop this one.
    """
    marked, probability = strokes[LESION].astype(np.uint8), unmarked.probability
    ruled_out = strokes.get(SKIN, np.zeros(marked.shape, bool))
    window = marked[unmarked.window]
    lesion, skin = (touched(pixels, probability.shape) for pixels in (window, ruled_out[unmarked.window]))
    probability = probability * ~_rejected(probability, lesion, skin)
    main, found = main_region(probability, 0.5), probability > 0.5
    inner = np.argwhere(distance_from(~main) > 3)[:, ::-1]
    scale, gaps = window.shape[1] / main.shape[1], distance_from(main)
    for stroke in outlines(lesion & ~joined(lesion, found)) if len(inner) else ():
        start = stroke[gaps[stroke[:, 1], stroke[:, 0]].argmin()]
        if gaps[start[1], start[0]] < 0.3 * np.sqrt(main.sum()) + np.ptp(stroke, axis=0).max():
            end = inner[np.square(inner - start).sum(axis=1).argmin()]
            first, last = (((point + 0.5) * scale).astype(int).tolist() for point in (start, end))
            window[cv2.line(np.zeros(window.shape, np.uint8), first, last, 1, int(scale) + 2) > 0] = 1
    return marked.view(bool) & ~ruled_out


def _spread(colour: np.ndarray, stroke: np.ndarray, agreeing: np.ndarray, barrier: np.ndarray) -> np.ndarray:
    """How far (0 to 1) each pixel follows a stroke, given where the result is `agreeing` with it already.

    People draw in the middle of an error, so it reaches about as far beyond the stroke as the stroke lies from the
    present border. Within that reach, a pixel follows if a walk from it soon meets the stroke.
    """
    correcting = stroke & ~agreeing
    if not correcting.any():
        return np.zeros(stroke.shape, np.float32)
    reach = np.clip(distance_from(agreeing)[correcting].max(), 3, 0.2 * max(stroke.shape))
    seeds = np.select([correcting, barrier], [1, 2])
    steps = np.linalg.norm(colour - np.roll(colour, 1, 0), axis=2)
    sigma = 0.7 * float(np.median(steps[correcting]) + np.median(steps)) + 1e-3
    elsewhere = np.dstack([np.zeros(stroke.shape), np.ones(stroke.shape)])
    walked = random_walker(colour, seeds, sigma, channel_axis=-1, prior=elsewhere, prior_weight=float(reach) ** -2)
    return (4 * walked.probabilities.data[..., 0] - 0.7).clip(0, 1)


def corrected(rgb: np.ndarray, probability: np.ndarray, strokes: dict[int, np.ndarray]) -> np.ndarray:
    """The probability, overruled under the strokes and as far as they spread."""
    lesion, skin = (strokes.get(kind, np.zeros(probability.shape, bool)) for kind in (LESION, SKIN))
    probability = probability * ~_rejected(probability, lesion, skin)
    colour, inside = cv2.GaussianBlur(hairless_colour(rgb), (0, 0), 1.0), probability > 0.5
    push = _spread(colour, lesion, inside, skin) - _spread(colour, skin, ~inside, lesion)
    return np.select([lesion, skin], [1, 0], probability * (1 - np.abs(push)) + push.clip(0)).astype(np.float32)
