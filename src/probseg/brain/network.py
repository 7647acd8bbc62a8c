"""A small neural network: scikit-learn fits it, and its weights alone are kept and applied."""

import warnings
from dataclasses import dataclass

import numpy as np

from probseg.stats.bayes import posterior

HIDDEN = (32, 16)
STEPS = 8000
BATCH = 512


@dataclass(frozen=True, eq=False)
class Network:
    """Layers with a rectifier between them. The last row of each layer's matrix is its bias."""

    layers: tuple[np.ndarray, ...]

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        """From a row per feature to a row per class; the columns are voxels."""
        for number, layer in enumerate(self.layers):
            features = layer[:-1].T @ (np.maximum(features, 0, out=features) if number else features)
            features += layer[-1][:, None]
        return posterior(features, axis=0)


def fit_network(features: np.ndarray, classes: np.ndarray, seed: int) -> Network:
    """`features` has a row per feature; `classes` number the columns from 0, with at least three classes present."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier

    centre, spread = features.mean(axis=1, dtype=float), features.std(axis=1, dtype=float) + 1e-3
    rows = ((features.T - centre) / spread).astype(np.float32, order="C")
    epochs = max(1, STEPS * BATCH // len(rows))
    model = MLPClassifier(HIDDEN, batch_size=min(BATCH, len(rows)), learning_rate_init=2e-3, random_state=seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the number of steps is fixed on purpose
        model.set_params(max_iter=epochs).fit(rows, classes)
    weights, biases = list(model.coefs_), list(model.intercepts_)
    weights[0] = weights[0] / spread[:, None]
    biases[0] = biases[0] - centre @ weights[0]
    return Network(tuple(np.vstack(layer).astype(np.float32) for layer in zip(weights, biases, strict=True)))
