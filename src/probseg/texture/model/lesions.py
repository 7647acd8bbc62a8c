"""Deciding classes by their look alone, within the classes that host them."""

import numpy as np

from probseg.space import Image
from probseg.stats import posterior
from probseg.stats.mrf import mean_field, neighbours
from probseg.texture.model.options import PredictOptions
from probseg.texture.model.stored import Classifier, Sampling


def classify(
    scan: Image, region: np.ndarray, classifier: Classifier, sampling: Sampling, options: PredictOptions
) -> np.ndarray:
    """Posteriors of the hosts and each class, a row for each voxel of `region`."""
    rows = sampling.rows(scan, region, classifier.features)
    if classifier.centred:
        rows -= np.median(rows, 0)
    scores = np.stack([mixture.log_density(rows).astype(np.float32) for mixture in classifier.mixtures], -1)
    if options.decision == "ml":
        return posterior(scores)
    scores += np.log(classifier.priors(region))
    return mean_field(scores, neighbours(region, scan.grid.spacing), options.smoothing, sweeps=10)


def share_out(values: np.ndarray, region: np.ndarray, classifier: Classifier, shares: np.ndarray) -> None:
    """Give each class its share of what its hosts hold in `region`."""
    rows = values[region]
    rows[:, classifier.classes] = rows[:, classifier.hosts].sum(1, keepdims=True) * shares[..., 1:]
    rows[:, classifier.hosts] *= shares[..., :1]
    values[region] = rows


def extended(rows: np.ndarray, region: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`region` grown by a voxel, and its rows; a new voxel copies a neighbour's."""
    from scipy import ndimage

    numbers = np.zeros(region.shape, np.int32)
    numbers[region] = np.arange(1, len(rows) + 1)
    numbers = np.where(region, numbers, ndimage.maximum_filter(numbers, 3))
    return numbers > 0, rows[numbers[numbers > 0] - 1]
