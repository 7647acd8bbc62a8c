"""From values at the mask's voxels to images on the input's grid, and to FAST's files."""

from collections.abc import Mapping

import numpy as np

from probseg import stats
from probseg.brain.contrast import SUFFIXES
from probseg.brain.scan import Scan, upright
from probseg.brain.tissues import TissueFit
from probseg.errors import InputError
from probseg.segmentation import Segmentation
from probseg.segmentation.posteriors import sparse_zeros
from probseg.space import Image, LabelMap

LABELS = {"background": 0, "GM": 1, "WM": 2, "CSF": 3, "lesion": 7}
"""BIDS's values."""
FAST_ORDER = {"t1": ("CSF", "GM", "WM"), "t2": ("CSF", "GM", "WM"), "pd": ("WM", "GM", "CSF")}


def class_maps(scan: Scan, rows: Mapping[str, np.ndarray]) -> Image:
    """A channel per class, in the order of their labels. A lesion fills its voxels."""
    names = [name for name in LABELS if name in rows or (name == "lesion" and scan.lesion is not None)]
    volumes = sparse_zeros((*scan.whole.shape[::-1], len(names))).T
    for name, volume in zip(names, volumes, strict=True):
        if name in rows:
            volume[scan.box][scan.mask] = rows[name]
        else:
            volume[scan.box] = scan.lesion
    return scan.restored(volumes, tuple(names))


def likeliest(rows: Mapping[str, np.ndarray], values: Mapping[str, int]) -> np.ndarray:
    """The value of the class that is highest at each voxel."""
    return np.array([values[name] for name in rows], np.uint8)[stats.likeliest(list(rows.values()))]


def label_map(scan: Scan, posteriors: Mapping[str, np.ndarray]) -> LabelMap:
    labels = np.zeros(scan.whole.shape, np.uint8)
    labels[scan.box][scan.mask] = likeliest(posteriors, LABELS)
    names = {value: name for name, value in LABELS.items() if name in posteriors}
    if scan.lesion is not None:
        labels[scan.box][scan.lesion], names[LABELS["lesion"]] = LABELS["lesion"], "lesion"
    return LabelMap(scan.restored(labels).data, scan.source, names)


def further_maps(fit: TissueFit, image: Image) -> dict[str, Image | LabelMap]:
    """The mask, the first channel's field, and the scan divided by it. The field stays level beyond the brain."""
    scan, offset = fit.scan, np.float32(fit.scan.channels[0].offset)
    brain = np.zeros(scan.whole.shape, np.uint8)
    brain[scan.box] = scan.brain
    indices = [np.arange(length) - part.start for length, part in zip(scan.whole.shape, scan.box, strict=True)]
    field = fit.shading.fields[0].over(indices)
    corrected = np.subtract(upright(image).data, offset, dtype=np.float32, order="C")
    corrected /= field
    corrected += offset
    return {
        "desc-brain_mask": LabelMap(scan.restored(brain).data, scan.source, {1: "brain"}),
        f"desc-preproc_{SUFFIXES[fit.contrast.name]}": scan.restored(corrected),
        "bias": scan.restored(field),
    }


def fast_files(result: Segmentation) -> dict[str, Image | LabelMap]:
    """FSL FAST's outputs in its class order, by what follows the base name: "seg", "pve_0" and so on.

    FAST has no label for a lesion, so those voxels are 0.
    """
    contrast = str(result.measurements.get("contrast"))
    if contrast not in FAST_ORDER:
        raise InputError("FAST's files can be made only from a result of `probseg brain segment`.")
    numbers = {name: number for number, name in enumerate(FAST_ORDER[contrast], 1)}
    renumbered = np.zeros(256, np.uint8)
    renumbered[[LABELS[name] for name in numbers]] = list(numbers.values())
    labels, names = renumbered[result.labels.data], {number: name for name, number in numbers.items()}
    shares = {name: (result.fractions or result.probabilities).channel(name) for name in numbers}
    return {
        "seg": LabelMap(labels, result.grid, names),
        "pveseg": LabelMap(likeliest(shares, numbers) * (labels > 0), result.grid, names),
        **{f"pve_{number}": Image(share, result.grid) for number, share in enumerate(shares.values())},
        "restore": result.maps[f"desc-preproc_{SUFFIXES[contrast]}"],
        "bias": result.maps["bias"],
    }
