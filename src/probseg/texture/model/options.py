"""The options of `texture train`, `predict`, `validate` and `search`."""

from typing import Literal

from pydantic import Field, field_validator

from probseg.options import Options
from probseg.texture.names import resolve


class TrainOptions(Options):
    unlabelled: int | None = Field(None, description="Ignore the voxels whose label has this value.")
    modality: Literal["auto", "ct", "mr"] = Field(
        "auto", description="CT is used in Hounsfield units; MR, or any other scan, is normalised case by case."
    )
    texture: bool = Field(True, description="Use Haralick features beside intensity.")
    features: tuple[str, ...] = Field((), description="Use these Haralick features (default: chosen from the data).")
    working_spacing: float | None = Field(
        None, ge=0.1, le=10, description="The voxel size to work at, in mm (default: from the smallest class)."
    )
    radius_mm: float = Field(4.0, gt=0, le=20, description="The radius of the texture window, in mm.")
    placed: tuple[str, ...] = Field((), description="Classes that get a position prior, whatever the data suggest.")
    anywhere: tuple[str, ...] = Field((), description="Classes that get no position prior, whatever the data suggest.")
    atlas_cases: int = Field(
        6, ge=1, le=32, description="At most this many cases form the atlas; prediction registers each of them."
    )
    seed: int = Field(0, ge=0, description="The seed for sampling voxels.")

    @field_validator("features")
    @classmethod
    def _known_features(cls, spellings: tuple[str, ...]) -> tuple[str, ...]:
        return resolve(spellings)


class PredictOptions(Options):
    decision: Literal["map", "ml"] = Field(
        "map", description="ml is the paper's plain maximum likelihood: no priors, adaptation, smoothing or refinement."
    )
    adapt: bool = Field(True, description="Refit the mixtures to each scan.")
    smoothing: float = Field(0.7, ge=0, le=5, description="The strength of the Markov random field; 0 turns it off.")
    refine: bool = Field(True, description="Move the borders of organs to the scan's edges with the random walker.")


class ValidateOptions(PredictOptions, TrainOptions):
    folds: int = Field(5, ge=2, description="The number of folds; with no more patients than this, one is left out.")
    overwrite: bool = Field(False, description="Replace files that are in the way in the output folder.")


class SearchOptions(Options):
    diameter: float = Field(10.0, ge=2, le=100, description="The size of the smallest region to look for, in mm.")
    threshold: float = Field(
        12.0,
        gt=0,
        lt=80,
        description="How unlikely a candidate must be: the log of a typical voxel's density over its own.",
    )
