"""One photograph to one lesion: probability, seeds, walker, and the mask at full size."""

from typing import Any

import cv2
import numpy as np

from probseg.blas import one_blas_thread
from probseg.io import FilePath, Source
from probseg.segmentation import Convergence, Flag, Segmentation, provenance, training_flags
from probseg.skin.locate import Look
from probseg.skin.measure import measure
from probseg.skin.model import Model, load_model
from probseg.skin.options import SegmentOptions
from probseg.skin.paper import without_paper
from probseg.skin.photograph import eight_bit, read_photograph
from probseg.skin.regions import filled, joined, main_region, outlines, touched
from probseg.skin.scribbles import bridged, corrected, read_scribbles
from probseg.skin.seeding import LESION, SEED_NAMES, SKIN, place_seeds, walk
from probseg.skin.trust import LOW_CONFIDENCE, best_look, confidence, keener
from probseg.skin.views import resized
from probseg.space import Image, LabelMap

NAMES = {0: "background", 1: "lesion"}


def _one_lesion(probability: np.ndarray, marks: np.ndarray | None) -> np.ndarray:
    """The smoothed probability of the main (or marked) region: other spots fade out and holes are filled."""
    smooth = cv2.GaussianBlur(probability, (0, 0), 1.0)
    region = main_region(smooth, 0.5) if marks is None else joined(marks | (smooth > 0.5), marks)
    region = filled(region, outlines(region))
    fading = joined(region | (smooth > 0.02), region) if region.any() else True
    return np.where(region, np.maximum(smooth, 1 - smooth), np.minimum(smooth, 1 - smooth) * fading)


def _full_size(
    probability: np.ndarray, look: Look, shape: tuple[int, ...], strokes: dict[int, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The mask, and the probabilities as (class, row, column). The two agree at every pixel."""
    planes, mask = np.zeros((2, *shape), np.float32), np.zeros(shape, bool)
    lesion = planes[1][look.window]
    lesion[:] = resized(probability, lesion.shape).clip(0, 1)
    for kind, marked in strokes.items():  # first, so that a sliver which a stroke cuts off is dropped
        planes[1][marked] = kind == LESION
    above = lesion > 0.5
    borders = outlines(joined(above, strokes[LESION][look.window]) if LESION in strokes else above)
    inside = filled(above, borders if LESION in strokes else sorted(borders, key=cv2.contourArea)[-1:])
    if (changed := inside != above).any():  # specks that the enlargement cut off or closed in
        lesion[changed] = np.where(inside[changed], 0.51, 0.49)
    mask[look.window] = inside
    for kind, marked in strokes.items():
        mask[marked] = planes[1][marked] = kind == LESION
    np.subtract(1, planes[1], out=planes[0])
    return mask, planes


def _flags(found: bool, sureness: float, cut: bool, grey: bool) -> tuple[Flag, ...]:
    raised = (
        (not found, "no_lesion", "No lesion found. If there is one, mark it with a scribble, as seeds."),
        (found and sureness < LOW_CONFIDENCE, "low_confidence", "The border is uncertain; check it by eye."),
        (cut, "cut_by_frame", "The frame cuts the lesion, so the measurements describe only the part in view."),
        (grey, "not_colour", "The photograph has no colour, which the model relies on; check the border by eye."),
    )
    return tuple(Flag(code, message) for holds, code, message in raised if holds)


@one_blas_thread()
def segment(
    image: Source, model: FilePath | Model | None = None, *, seeds: Source | None = None, **options: Any
) -> Segmentation:
    """Find and measure the main lesion in a photograph.

    Args:
        image: A file, an `Image`, or an array (row, column, RGB).
        model: A model or its file; by default the one that ships with probseg.
        seeds: Corrective scribbles of the photograph's size: 1 on the lesion, 2 on the skin, 0 elsewhere.
        **options: The fields of `SegmentOptions`.
    """
    settings = SegmentOptions.parse(options)
    model = load_model(model)
    classify = model.classifier(settings.classifier)
    photograph = read_photograph(image, settings.pixel_mm)
    rgb, grid = without_paper(eight_bit(photograph)), photograph.grid
    strokes = {} if seeds is None else read_scribbles(seeds, photograph)
    if LESION in strokes:
        unmarked, earned = best_look(classify, rgb, None, strokes.get(SKIN))  # what the user saw, and corrects
        strokes[LESION] = bridged(strokes, unmarked)
        classify = classify if earned == 1 else keener(classify)

    look, earned = best_look(classify, rgb, strokes.get(LESION), strokes.get(SKIN))
    probability = look.probability
    marks = {kind: touched(marked[look.window], probability.shape) for kind, marked in strokes.items()}
    if marks:
        probability = corrected(look.rgb, probability, marks)
    placed, histogram = place_seeds(probability)
    convergence = Convergence()
    if settings.walker and probability.max() > 0.5:
        walked = walk(look.rgb, probability, placed)
        probability, convergence = walked.probabilities.data[..., 0], walked.convergence
    probability = _one_lesion(probability, marks.get(LESION))
    if not earned:
        probability = np.minimum(probability, 0.49)

    mask, planes = _full_size(probability, look, grid.shape, strokes)
    seed_map = np.full(grid.shape, SKIN, np.uint8)
    seed_map[look.window] = cv2.resize(placed, seed_map[look.window].shape[::-1], interpolation=cv2.INTER_NEAREST)
    sureness = earned * confidence(look, probability > 0.5)
    measurements = measure(rgb, mask, grid)
    grey = bool((look.rgb == look.rgb[..., :1]).all())
    flags = _flags(bool(measurements["area_share"]), sureness, bool(measurements.get("cut_by_frame")), grey)
    return Segmentation(
        LabelMap(mask.view(np.uint8), grid, NAMES),
        Image(np.moveaxis(planes, 0, -1), grid, tuple(NAMES.values())),
        image=photograph,
        maps={"seeds": LabelMap(seed_map, grid, SEED_NAMES)},
        measurements=measurements,
        confidence=sureness,
        histogram=histogram,
        convergence=convergence,
        flags=flags + training_flags(photograph, model.trained_on),
        provenance=provenance("skin segment", settings, model=model.digest),
    )
