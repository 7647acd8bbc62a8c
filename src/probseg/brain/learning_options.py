"""The options of `probseg brain atlas`."""

from typing import Literal

from pydantic import Field

from probseg.options import Options


class AtlasOptions(Options):
    contrast: Literal["auto", "t1", "t2", "pd"] = Field("auto", description="The weighting of the labelled scans.")
    unlabelled: int | None = Field(None, description="A label value that says nothing; 0 if the labels are partial.")
    seed: int = Field(0, ge=0, lt=2**32, description="Seeds the sampling of voxels and the start of the network.")
