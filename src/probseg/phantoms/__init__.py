"""Seeded, synthetic images with a known truth, for the demo and the tests."""

from probseg.phantoms.abdomen import abdomen_phantom
from probseg.phantoms.brain import brain_phantom
from probseg.phantoms.skin import skin_phantom

__all__ = ["abdomen_phantom", "brain_phantom", "skin_phantom"]
