"""Texture features of whole regions, as rows of a table."""

from typing import Any

import numpy as np

from probseg import io, progress
from probseg.errors import InputError, warn
from probseg.parallel import map_blocks
from probseg.space import Grid, LabelMap
from probseg.texture import geometry
from probseg.texture.binning import Complaint, Survey, choose, combine, complaint, survey
from probseg.texture.formulas import recipe
from probseg.texture.matrices import aggregate
from probseg.texture.names import AGGREGATIONS
from probseg.texture.options import FeatureOptions
from probseg.texture.plan import BLOCK_VOXELS, one_channel
from probseg.texture.runs import gather, label_boxes, runs
from probseg.texture.selection import select

MAX_REGIONS = 4096
NOTHING_LEFT = "No finite voxel is left after any resampling and re-segmentation; check the image and those options."
NO_PAIRS = "No two voxels form a pair in some aggregation, so each is paired with itself; check the mask and distance."


def features(image: io.Source, mask: io.Source | None = None, **options: Any) -> list[dict[str, Any]]:
    """Co-occurrence features of every label in `mask`, or of the whole image; `options` are `FeatureOptions`.

    Returns:
        A row per label and aggregation: `label`, `name`, `aggregation`, `aggregation_code`, `voxels`, the bins
        (`levels`, `range_low`, `range_high`), then the features. A region that resampling or re-segmentation leaves
        empty has None for the bins and features.
    """
    settings = FeatureOptions.parse(options)
    scan = one_channel(image)
    ways = _aggregations(settings, scan.grid)
    if mask is None:
        labels = LabelMap(np.ones_like(scan.data, np.uint8), scan.grid, {1: "whole image"})
    else:
        labels = io.load_labels(mask, scan, what="mask")
    boxes = label_boxes(labels.data)
    if not boxes:
        raise InputError("The mask is empty; give one that marks some voxels.")
    if len(boxes) > MAX_REGIONS:
        raise InputError(f"The mask has {len(boxes)} labels, but the limit is {MAX_REGIONS}; is it an image instead?")
    rows, sizes, complaints = [], {}, {}
    for label, box in boxes.items():
        values, inside = select(scan.data, labels.data, label, box, scan.grid, settings)
        found, complaints[label], columns = _region(values, inside, scan.grid, ways, settings)
        sizes[label] = found.count
        for way, measured in zip(ways, columns, strict=True):
            region = {"label": label, "name": labels.names.get(label, ""), "aggregation": way}
            rows.append(region | {"aggregation_code": AGGREGATIONS[way].code, "voxels": found.count} | measured)
        progress.step("Texture features", len(sizes), len(boxes))
    _report(sizes, {label: problem for label, problem in complaints.items() if problem})
    return rows


def _aggregations(options: FeatureOptions, grid: Grid) -> tuple[str, ...]:
    """Those asked for, or all that the image and the directions allow."""
    has_slices = (geometry.offsets(options, grid)[:, 2 - geometry.slice_axis(options, grid)] == 0).any()
    if not options.aggregate:
        if grid.ndim == 2:
            return tuple(name for name, way in AGGREGATIONS.items() if not way.merges_slices)
        return tuple(name for name, way in AGGREGATIONS.items() if has_slices or not way.in_slices)
    if not has_slices and any(AGGREGATIONS[name].in_slices for name in options.aggregate):
        raise InputError("None of the directions lies within a slice; aggregate them as averaged or merged.")
    return tuple(dict.fromkeys(options.aggregate))


def _region(
    values: np.ndarray, inside: np.ndarray, grid: Grid, ways: tuple[str, ...], options: FeatureOptions
) -> tuple[Survey, Complaint | None, list[dict[str, Any]]]:
    """The region's survey, what is wrong with it if anything, and its bins and features for each aggregation."""
    values, inside = geometry.as_zyx(values), geometry.as_zyx(inside)
    aggregations = [AGGREGATIONS[way] for way in ways]
    across = 2 - geometry.slice_axis(options, grid) if any(way.in_slices for way in aggregations) else None
    order = sorted(range(3), key=lambda axis: (axis != across, values.shape[axis] > 1, -abs(values.strides[axis])))
    values, inside = values.transpose(order), inside.transpose(order)  # slices first, then as they lie in memory
    starts, lengths = runs(inside)
    chosen = gather(values, starts, lengths)
    parts = map_blocks(lambda start, stop: survey(chosen[start:stop]), chosen.size, BLOCK_VOXELS)
    keys = ("levels", "range_low", "range_high", *options.headings)
    if not any(part.count for part in parts):
        return Survey(), Complaint(NOTHING_LEFT), [dict.fromkeys(keys)] * len(ways)
    found = combine(parts)
    bins = choose(options, found, options.resegment[0] if options.resegment else None)
    levels = np.concatenate(map_blocks(lambda start, stop: bins.apply(chosen[start:stop]), chosen.size, BLOCK_VOXELS))
    places = np.array([*np.unravel_index(starts, inside.shape), lengths])
    tables = recipe(options.features, bins.levels, options.symmetric)
    results, paired = aggregate(levels, places, geometry.offsets(options, grid)[:, order], aggregations, tables)
    columns = [dict(zip(keys, (bins.levels, bins.low, bins.high, *row.tolist()), strict=True)) for row in results]
    return found, complaint(bins, found, options) or (None if paired else Complaint(NO_PAIRS, grave=False)), columns


def _report(sizes: dict[int, int], complaints: dict[int, Complaint]) -> None:
    """One small, even region may well be flat or vanish. If most voxels are in such regions, the options are wrong."""
    grave = [label for label, problem in complaints.items() if problem.grave]
    if 2 * sum(sizes[label] for label in grave) >= sum(sizes.values()):
        label = max(grave, key=sizes.__getitem__)
        raise InputError(f"Label {label}: {complaints[label].text}" if len(sizes) > 1 else complaints[label].text)
    for label, problem in complaints.items():
        warn(f"Label {label}: {problem.text}")
