"""Seeded, synthetic images with a known truth, for the demo and the tests."""

from probseg.phantoms.skin import skin_phantom

__all__ = ["skin_phantom"]
