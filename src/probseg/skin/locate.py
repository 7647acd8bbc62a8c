"""From a photograph to a lesion probability: find the lesion in the whole frame, then look again closely."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from probseg.skin.regions import heart, joined, main_region, touched
from probseg.skin.views import SIDE, channels, resized
from probseg.space import bounding_box

Window = tuple[slice, slice]
Classifier = Callable[[np.ndarray], np.ndarray]
"""From channels (view, row, column, channel) to the probability of lesion (view, row, column)."""

MARGINS = (1.5, 2.0, 2.7)
"""The sides of the close views, in lesion diameters."""

FOUND = 0.5
"""A lesion is looked for wherever the first probability passes this."""

WORKING_SIDE = 192


@dataclass(frozen=True, eq=False)
class Look:
    """A small copy (`rgb`) of a `window` of the photograph, and several opinions on it (opinion, row, column)."""

    window: Window
    rgb: np.ndarray
    opinions: np.ndarray

    @property
    def probability(self) -> np.ndarray:
        return self.opinions.mean(axis=0)


def _opinions(classify: Classifier, rgb: np.ndarray, turned: bool = False) -> np.ndarray:
    """The probability from each of four mirror images of a view, all put back upright."""
    upright = channels(resized(rgb, (SIDE, SIDE)))
    start = upright.swapaxes(0, 1) if turned else upright
    flips = [np.s_[::down, ::across] for down in (1, -1) for across in (1, -1)]
    answers = classify(np.stack([start[flip] for flip in flips]))
    restored = np.stack([answer[flip] for answer, flip in zip(answers, flips, strict=True)])
    return np.ascontiguousarray(restored.swapaxes(1, 2)) if turned else restored


def _box(region: np.ndarray, window: Window) -> np.ndarray:
    """The start and stop, (2, axis), in the photograph of a region of a resized window."""
    box = bounding_box(region)
    shares = np.array([[part.start for part in box], [part.stop for part in box]]) / region.shape
    return [part.start for part in window] + shares * [part.stop - part.start for part in window]


def _around(box: np.ndarray, margin: float, shape: Sequence[int]) -> Window:
    """A window of `margin` times the box, moved and cut to lie inside the photograph."""
    size = box[1] - box[0]
    extent = np.minimum(np.maximum((size + size.mean()) / 2 * margin, 24), shape).round()
    start = (box.mean(axis=0) - extent / 2).round().clip(0, shape - extent)
    rows, columns = (slice(int(low), int(low + length)) for low, length in zip(start, extent, strict=True))
    return rows, columns


def _close_look(classify: Classifier, rgb: np.ndarray, box: np.ndarray) -> Look:
    """Opinions from views at each margin. Beyond its own edge, a view takes over the opinion of the next wider."""
    window = _around(box, MARGINS[-1], rgb.shape[:2])
    crop = rgb[window]
    scale = WORKING_SIDE / max(crop.shape[:2])
    shape = tuple(max(2, round(side * scale)) for side in crop.shape[:2])
    detail = resized(crop, tuple(2 * side for side in shape))
    within = (box - [part.start for part in window]) * shape / crop.shape[:2]
    opinions: list[np.ndarray] = []
    for index, margin in enumerate(reversed(MARGINS)):
        rows, columns = _around(within, margin, shape) if index else (slice(0, shape[0]), slice(0, shape[1]))
        view = detail[2 * rows.start : 2 * rows.stop, 2 * columns.start : 2 * columns.stop]
        for answer in _opinions(classify, view, turned=index % 2 == 1):
            opinion = opinions[-4].copy() if index else np.empty(shape, np.float32)
            opinion[rows, columns] = resized(answer, opinion[rows, columns].shape)
            opinions.append(opinion)
    return Look(window, resized(detail, shape), np.stack(opinions))


def _candidate(first: np.ndarray, marked: np.ndarray | None, ruled_out: np.ndarray | None) -> np.ndarray:
    """Where to look closely: under the marks if there are any, else at the main region."""
    found = first > FOUND
    if marked is not None:
        marks = touched(marked, first.shape)
        return joined(marks | found, marks)
    main = main_region(first, FOUND)
    if ruled_out is None:
        return main
    skin = touched(ruled_out, first.shape)
    if not (skin & main).any():
        return main
    other = main_region(first * ~joined(found, skin), FOUND)
    # A scribble through the heart of the main region rejects it. Any other may trim it, or cut most of it away.
    return other if other.any() and (skin & heart(main)).any() else main | other


def _widened(
    classify: Classifier,
    rgb: np.ndarray,
    box: np.ndarray,
    marked: np.ndarray | None = None,
    ruled_out: np.ndarray | None = None,
) -> Look:
    """The close look at a box, which is drawn again for as long as the lesion turns out to be larger."""
    look = _close_look(classify, rgb, box)
    for _ in range(3):
        strokes = (None if pixels is None else pixels[look.window] for pixels in (marked, ruled_out))
        region = _candidate(look.probability, *strokes)
        if not region.any():
            break
        box = _box(region, look.window)
        needed = _around(box, 1.8, rgb.shape[:2])
        if all(new.stop - new.start <= old.stop - old.start for new, old in zip(needed, look.window, strict=True)):
            break
        look = _close_look(classify, rgb, box)
    return look


def _likeliest_part(classify: Classifier, rgb: np.ndarray) -> Window:
    """Of squares that overlap by half, the one with the highest probability anywhere."""
    shape = rgb.shape[:2]
    step = min(shape) / (2 if max(shape) > 3 * min(shape) else 4)  # a panorama's lesion may span its height
    marks = [np.linspace(0, side, min(round(side / step), 24) + 1).astype(int).tolist() for side in shape]
    rows, columns = ([slice(start, stop) for start, stop in zip(cuts, cuts[2:], strict=False)] for cuts in marks)
    windows = list(product(rows, columns))
    answers = classify(np.stack([channels(resized(rgb[window], (SIDE, SIDE))) for window in windows]))
    return windows[int(answers.max(axis=(1, 2)).argmax())]


def locate(
    classify: Classifier, rgb: np.ndarray, marked: np.ndarray | None = None, ruled_out: np.ndarray | None = None
) -> Look:
    """The close look at the main lesion, or at the whole photograph where none shows.

    `marked` and `ruled_out` are the pixels that a user has scribbled on as lesion and as skin.
    """
    region = _candidate(_opinions(classify, rgb).mean(axis=0), marked, ruled_out)
    if not region.any():
        return _close_look(classify, rgb, np.array([(0, 0), rgb.shape[:2]], float))
    whole = (slice(0, rgb.shape[0]), slice(0, rgb.shape[1]))
    return _widened(classify, rgb, _box(region, whole), marked, ruled_out)


def search(classify: Classifier, rgb: np.ndarray) -> Look | None:
    """The close look at a lesion too small for a view of the whole: a tiny one, or one in a panorama.

    Anything larger is left to that view, which sees it in context, such as writing on a sticker.
    """
    window = _likeliest_part(classify, rgb)
    region = main_region(_opinions(classify, rgb[window]).mean(axis=0), FOUND)
    if not region.any():
        return None
    box = _box(region, window)
    return _widened(classify, rgb, box) if ((box[1] - box[0]) / rgb.shape[:2]).min() < 0.08 else None
