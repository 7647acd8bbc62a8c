"""The one kind of result that every method returns."""

from probseg.segmentation.result import Convergence, Flag, Histogram, Segmentation, provenance, training_flags

__all__ = ["Convergence", "Flag", "Histogram", "Segmentation", "provenance", "training_flags"]
