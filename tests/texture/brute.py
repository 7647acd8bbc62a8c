"""Co-occurrence features the slow way, straight from the IBSI manual's definitions."""

from itertools import product

import numpy as np


def all_directions(ndim):
    return [step for step in product((-1, 0, 1), repeat=ndim) if step > (0,) * ndim]


def matrix(levels, offset, count, symmetric=True):
    """Counts of the pairs of levels (1 to `count`) that lie `offset` apart; level 0 is outside the region."""
    first = levels[
        tuple(
            slice(max(-step, 0), max(size - max(step, 0), 0)) for step, size in zip(offset, levels.shape, strict=True)
        )
    ]
    second = levels[
        tuple(slice(max(step, 0), max(size + min(step, 0), 0)) for step, size in zip(offset, levels.shape, strict=True))
    ]
    counts = np.zeros((count + 1, count + 1))
    np.add.at(counts, (first, second), 1)
    return (counts + counts.T if symmetric else counts)[1:, 1:]


def entropy(p):
    return -np.sum(p[p > 0] * np.log2(p[p > 0]))


def features(counts):
    count = len(counts)
    rows, columns = np.flatnonzero(counts.any(axis=1)), np.flatnonzero(counts.any(axis=0))
    p = counts[np.ix_(rows, columns)] / counts.sum()
    i, j = np.meshgrid(rows + 1, columns + 1, indexing="ij")
    p_i, p_j, gap = p.sum(axis=1), p.sum(axis=0), np.abs(i - j)
    mean_i, mean_j, mean_gap = np.sum(i * p), np.sum(j * p), np.sum(gap * p)
    variance_i, variance_j = np.sum((i - mean_i) ** 2 * p), np.sum((j - mean_j) ** 2 * p)
    deviation, independent, flat = i + j - mean_i - mean_j, np.outer(p_i, p_j), min(p.shape) == 1
    joint, hxy1, hxy2 = entropy(p), -np.sum(p * np.log2(independent)), entropy(independent)
    eigenvalues = np.sort(np.linalg.eigvals((p / independent) @ p.T).real)
    covariance = np.sum((i - mean_i) * (j - mean_j) * p)
    return {
        "joint_maximum": p.max(),
        "joint_average": mean_i,
        "joint_variance": variance_i,
        "joint_entropy": joint,
        "difference_average": mean_gap,
        "difference_variance": np.sum((gap - mean_gap) ** 2 * p),
        "difference_entropy": entropy(np.bincount(gap.ravel(), p.ravel())),
        "sum_average": np.sum((i + j) * p),
        "sum_variance": np.sum(deviation**2 * p),
        "sum_entropy": entropy(np.bincount((i + j).ravel(), p.ravel())),
        "angular_second_moment": np.sum(p**2),
        "contrast": np.sum(gap**2 * p),
        "dissimilarity": mean_gap,
        "inverse_difference": np.sum(p / (1 + gap)),
        "normalised_inverse_difference": np.sum(p / (1 + gap / count)),
        "inverse_difference_moment": np.sum(p / (1 + gap**2)),
        "normalised_inverse_difference_moment": np.sum(p / (1 + gap**2 / count**2)),
        "inverse_variance": np.sum(p[gap > 0] / gap[gap > 0] ** 2),
        "correlation": 1 if flat else covariance / np.sqrt(variance_i * variance_j),
        "autocorrelation": np.sum(i * j * p),
        "cluster_tendency": np.sum(deviation**2 * p),
        "cluster_shade": np.sum(deviation**3 * p),
        "cluster_prominence": np.sum(deviation**4 * p),
        "information_correlation_1": 0 if flat else (joint - hxy1) / max(entropy(p_i), entropy(p_j)),
        "information_correlation_2": np.sqrt(max(1 - np.exp(-2 * (hxy2 - joint)), 0)),
        "maximal_correlation_coefficient": 1 if flat else np.sqrt(max(eigenvalues[-2], 0)),
    }


def mean_features(matrices, names):
    found = [features(counts) for counts in matrices if counts.any()]
    return [np.mean([each[name] for each in found]) for name in names]


def at_voxel(levels, index, count, names, radius=2, offsets=None, merged=True, symmetric=True):
    """The maps' values at one voxel."""
    if not levels[index]:
        return [0] * len(names)
    reach = np.broadcast_to(radius, levels.ndim)
    window = levels[tuple(map(slice, np.maximum(index - reach, 0), index + reach + 1))]
    matrices = [matrix(window, offset, count, symmetric) for offset in offsets or all_directions(levels.ndim)]
    if not np.any(matrices):
        matrices = [np.diag(np.arange(1, count + 1) == levels[index])]
    return mean_features([sum(matrices)] if merged else matrices, names)
