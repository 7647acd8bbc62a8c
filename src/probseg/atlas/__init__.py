"""Registration, and probabilistic atlases averaged from labelled cases."""

from probseg.atlas.average import Atlas, build_atlas, class_shares
from probseg.atlas.pyramid import SEEN
from probseg.atlas.registration import Registration, Search, centre_of_mass, register
from probseg.atlas.warp import invert

__all__ = [
    "SEEN",
    "Atlas",
    "Registration",
    "Search",
    "build_atlas",
    "centre_of_mass",
    "class_shares",
    "invert",
    "register",
]
