"""White paper in a photograph: a margin, a label or a card ruler, which would pass for the fairest skin."""

import cv2
import numpy as np

from probseg.skin.regions import joined
from probseg.skin.views import shrunk

_NEAR = np.ones((5, 5), np.uint8)


def without_paper(rgb: np.ndarray) -> np.ndarray:
    """`rgb` with any paper blackened, since the models know dark rims.

    Paper is white, reaches the photograph's edge and ends abruptly. White is left alone if it fades out, fills
    little of the frame, fills most of it round anything but a rectangle, or leaves only what is too dark for skin.
    """
    stride = max(1, min(rgb.shape[:2]) // 384)
    small = shrunk(np.ascontiguousarray(rgb[::stride, ::stride]), 256)
    least, most = (extreme.reduce(cv2.split(small)) for extreme in (np.minimum, np.maximum))
    white = ((least > 210) & (most - least < 20)).view(np.uint8)
    white = cv2.morphologyEx(cv2.morphologyEx(white, cv2.MORPH_CLOSE, _NEAR), cv2.MORPH_OPEN, _NEAR).view(bool)
    edge = np.ones(white.shape, bool)
    edge[1:-1, 1:-1] = False
    paper = joined(white, edge).view(np.uint8)
    _, _, width, height = cv2.boundingRect(1 - paper)
    on_a_page = (paper == 0).sum() > 0.95 * width * height  # no lesion is a rectangle
    if not 0.05 < paper.mean() < (1 if on_a_page else 0.6) or np.median(most[paper == 0]) < 110:
        return rgb
    border = paper > cv2.erode(paper, _NEAR[:3, :3])
    near, far = (
        np.median(cv2.morphologyEx(least, cv2.MORPH_GRADIENT, np.ones((side, side), np.uint8))[border])
        for side in (5, 15)
    )
    if near < max(30, 0.8 * far):
        return rgb
    kept = cv2.resize(1 - cv2.dilate(paper, _NEAR[:3, :3]), rgb.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    return cv2.copyTo(rgb, kept)
