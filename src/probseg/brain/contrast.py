"""Which brightness is which tissue. The atlas decides wherever it can, so that tissues are never swapped unseen."""

from dataclasses import dataclass

import numpy as np

from probseg.segmentation import Flag

ASCENDING = ("CSF", "GM", "WM")
SUFFIXES = {"t1": "T1w", "t2": "T2w", "pd": "PDw"}


@dataclass(frozen=True)
class Contrast:
    """The weighting's `name`, and the `tissues` in ascending order of `sign` times intensity."""

    name: str
    sign: int
    tissues: tuple[str, ...] = ASCENDING
    flags: tuple[Flag, ...] = ()


def stated_contrast(stated: str) -> Contrast:
    """The user's word, or else T1."""
    name = "t1" if stated == "auto" else stated
    return Contrast(name, 1 if name == "t1" else -1)


def observed_contrast(values: np.ndarray, priors: np.ndarray, stated: str) -> Contrast:
    """From the mean of `values` where each of the `priors` (rows CSF, GM, WM) is high."""
    weights = priors**3
    means = weights @ values / weights.sum(1)
    csf, grey, white = means
    sign = 1 if white > grey else -1
    name = "t1" if sign > 0 else "t2" if csf > 1.4 * white else "pd"
    if sign * (grey - csf) < -0.25 * abs(white - grey):
        sign = 1 if white > csf else -1
        tissues = tuple(ASCENDING[index] for index in np.argsort(sign * means))
        message = (
            f"From dark to bright the tissues are {', '.join(tissues[::sign])}, unlike T1, T2 or PD. They are named "
            "by the atlas, but their borders are unreliable; segment a T1 scan, with this one as a further channel."
        )
        return Contrast(name if stated == "auto" else stated, sign, tissues, (Flag("tissue_order", message),))
    if stated == "auto":
        return Contrast(name, sign)
    if stated_contrast(stated).sign == sign:
        return Contrast(stated, sign)
    message = (
        f"The contrast was given as {stated}, but WM is {'brighter' if sign > 0 else 'darker'} than GM where the "
        f"atlas expects them, so the scan was treated as {name}; check the file and the option."
    )
    return Contrast(name, sign, flags=(Flag("contrast", message),))
