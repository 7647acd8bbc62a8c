"""The one probabilistic atlas: build it from labelled cases, register it to a scan, and apply it."""

from probseg.atlas.average import Atlas, build_atlas
from probseg.atlas.registration import Registration, Search, centre_of_mass, register
from probseg.atlas.warp import invert

__all__ = ["Atlas", "Registration", "Search", "build_atlas", "centre_of_mass", "invert", "register"]
