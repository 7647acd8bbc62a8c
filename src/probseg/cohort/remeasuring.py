"""Bringing all that a method derived from its labels up to date, after the labels were corrected."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from probseg.segmentation import Segmentation
from probseg.segmentation.fusion import uncertainty_map
from probseg.space import LabelMap


def _skin(result: Segmentation) -> Segmentation:
    from probseg.skin.measure import measure
    from probseg.skin.photograph import eight_bit

    assert result.image is not None
    measurements = measure(eight_bit(result.image), np.ascontiguousarray(result.labels.data == 1), result.grid)
    holds = {"no_lesion": not measurements["area_share"], "cut_by_frame": measurements.get("cut_by_frame")}
    flags = tuple(flag for flag in result.flags if flag.code != "low_confidence" and holds.get(flag.code, True))
    return replace(result, measurements=measurements, flags=flags)


def _lesions(result: Segmentation, classes: Iterable[str]) -> Segmentation:
    from probseg.texture.model.measuring import lesion_table

    table = lesion_table(result.labels, result.probabilities, classes)
    return replace(result, measurements={"lesions": len(table)}, tables={"lesions": table} if table else {})


def _brain(result: Segmentation, before: Segmentation) -> Segmentation:
    """Its measurements describe the scan, not the labels. The mask follows what was added or taken away."""
    mask, labels = result.maps.get("desc-brain_mask"), result.labels.data
    if not isinstance(mask, LabelMap):
        return result
    data = np.where(labels == before.labels.data, mask.data, labels != 0).astype(np.uint8)
    return replace(result, maps={**result.maps, "desc-brain_mask": LabelMap(data, result.grid, mask.names)})


def remeasured(result: Segmentation, before: Segmentation) -> Segmentation:
    """`result`, a correction of `before`, with measurements, tables and maps that describe its own labels.

    The method's confidence was in its own labels, and is dropped.
    """
    maps = dict(result.maps)
    if "uncertainty" in maps:
        maps["uncertainty"] = uncertainty_map(result.probabilities)
    maps.pop("ranks", None)  # of a search's candidates, which become a table of lesions
    result = replace(result, maps=maps, measurements=before.measurements, tables={}, confidence=None)
    match result.provenance.get("method"):
        case "skin segment":
            return _skin(result)
        case "brain segment":
            return _brain(result, before)
        case "texture predict" if result.provenance.get("lesion_classes"):
            return _lesions(result, result.provenance["lesion_classes"])
        case "texture search":
            return _lesions(result, [result.labels.names[1]])
        case "walk":
            return replace(result, measurements={"sigma": before.measurements["sigma"]})
    return result
