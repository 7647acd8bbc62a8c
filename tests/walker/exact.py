"""The slow, obvious twin of the walker: the whole sparse system, solved directly."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu


def edges_of(data, sigma, spacing, inside):
    """Both ends and the weight of every edge; `data` has its channels last."""
    index = np.arange(inside.size).reshape(inside.shape)
    rows = data.reshape(inside.size, -1).astype(float)
    found = []
    for axis in range(inside.ndim):
        head, tail = np.delete(index, -1, axis).ravel(), np.delete(index, 0, axis).ravel()
        keep = inside.flat[head] & inside.flat[tail]
        head, tail = head[keep], tail[keep]
        square = (((rows[head] - rows[tail]) / spacing[axis]) ** 2).sum(axis=1)
        found.append((head, tail, np.exp(-square / (2 * sigma**2)) + 1e-10))
    return map(np.concatenate, zip(*found, strict=True))


def exact_walk(data, seeds, sigma, spacing=(1, 1, 1), pull=None):
    """Probabilities, class axis last, for seeds numbered from 1. `pull` is the prior times its weight.

    A direct solve alone loses up to all its digits where weights span ten decades, so it is refined with residuals
    that are summed as flows along the edges.
    """
    head, tail, weight = edges_of(data, sigma, spacing, seeds >= 0)
    classes = seeds.max() if pull is None else pull.shape[-1]
    pull = np.zeros((seeds.size, classes)) if pull is None else pull.reshape(seeds.size, classes).astype(float)
    rows = np.tile(np.arange(len(head)), 2)
    signs = np.repeat([1.0, -1.0], len(head))
    gradient = sparse.csr_array((signs, (rows, np.r_[head, tail])), (len(head), seeds.size))
    matrix = (gradient.T @ sparse.diags_array(weight) @ gradient + sparse.diags_array(pull.sum(axis=1))).tocsr()
    free = np.flatnonzero(seeds == 0)
    factor = splu(matrix[free][:, free].tocsc(), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
    x = (seeds.reshape(-1, 1) == np.arange(1, classes + 1)).astype(float)
    for _ in range(50):
        residual = pull - pull.sum(axis=1, keepdims=True) * x - gradient.T @ (weight[:, None] * (gradient @ x))
        change = factor.solve(residual[free])
        x[free] += change
        if np.abs(change).max() < 1e-8:
            return x.reshape(*seeds.shape, classes)
    raise AssertionError("the exact solution did not settle")
