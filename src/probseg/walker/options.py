"""The random walker's options."""

from pydantic import Field

from probseg.options import Options


class _EdgeOptions(Options):
    sigma: float | None = Field(
        None,
        gt=0,
        description="The intensity difference, per unit of spacing, at which an edge's weight falls to 0.61. "
        "By default it is estimated from the image.",
    )


class WalkOptions(_EdgeOptions):
    """How edges stop the walk, how hard a prior pulls, and how exactly the system is solved."""

    prior_weight: float = Field(
        0.01,
        ge=1e-9,
        le=1e6,
        description="The pull of the prior on each voxel, where a neighbour of equal intensity pulls with 1. "
        "In a flat region the prior is smoothed over about 1 / sqrt(weight) voxels.",
    )
    tolerance: float = Field(1e-3, ge=1e-6, le=0.1, description="The largest error to allow in any probability.")


class CorrectOptions(_EdgeOptions):
    """How far a correcting stroke may spread."""

    reach: float | None = Field(
        None,
        gt=0,
        description="Nothing further than this from a stroke changes, in millimetres (pixels on a photograph). "
        "By default the stroke's length, less if that would take long.",
    )
