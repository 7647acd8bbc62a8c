"""The options of `texture maps` and `texture features`."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from probseg.options import Options
from probseg.texture.names import FEATURES, heading, resolve

DEFAULT_LEVELS = 32
MAX_LEVELS = 256
DEFAULT_RADIUS = 2
MAX_RADIUS = 32


def _flat(value: Any) -> Any:
    """One value, or a sequence of sequences, as one flat tuple."""
    if value is None:
        return None
    if isinstance(value, str) or not isinstance(value, Iterable):
        return (value,)
    return tuple(item for part in value for item in _flat(part) or ())


_OneOrMany = BeforeValidator(_flat)
AggregationName = Literal[
    "2d_averaged", "2d_slice_merged", "2.5d_direction_merged", "2.5d_merged", "averaged", "merged"
]


class MatrixOptions(Options):
    """What defines a co-occurrence matrix, and which features are taken from it."""

    features: Annotated[tuple[str, ...], _OneOrMany] = Field(
        FEATURES, min_length=1, description="Features, by name, IBSI code or PyRadiomics' name (default: IBSI's 25)."
    )
    levels: int | None = Field(
        None, ge=2, le=MAX_LEVELS, description=f"The number of grey levels ({DEFAULT_LEVELS} unless a width is given)."
    )
    bin_width: float | None = Field(None, gt=0, description="The width of a grey level, in the image's unit.")
    range: tuple[float, float] | None = Field(
        None, description="The intensities to bin; others are clipped (default: the lowest and highest in the mask)."
    )
    binning: Literal["ibsi", "pyradiomics"] = Field(
        "ibsi", description="Bins of fixed width start at the range's lower end, or at a multiple of the width."
    )
    distance: int = Field(
        1, ge=1, le=1024, description="How many steps along a direction separate the voxels of a pair."
    )
    directions: Annotated[tuple[int, ...] | None, _OneOrMany] = Field(
        None,
        min_length=2,
        max_length=192,
        description="Vectors, one whole number per voxel axis each (default: all 13, or 4 in 2-D).",
    )
    symmetric: bool = Field(True, description="Count each pair in both orders.")
    slice_axis: int | None = Field(
        None,
        ge=0,
        le=2,
        description="The axis across slices, for slice-wise work (default: the coarsest, or the last).",
    )
    naming: Literal["ibsi", "codes", "pyradiomics"] = Field(
        "ibsi", description="Title the results with IBSI's names, those and their codes, or PyRadiomics' names."
    )

    @property
    def headings(self) -> tuple[str, ...]:
        return tuple(heading(name, self.naming) for name in self.features)

    @field_validator("features")
    @classmethod
    def _known_features(cls, spellings: tuple[str, ...]) -> tuple[str, ...]:
        return resolve(spellings)

    @field_validator("range", "resegment", check_fields=False)
    @classmethod
    def _ascending(cls, ends: tuple[float, float] | None) -> tuple[float, float] | None:
        if ends and ends[0] >= ends[1]:
            raise ValueError("the lower end must come first, and be below the upper")
        return ends

    @model_validator(mode="after")
    def _one_binning(self) -> Self:
        if self.levels and self.bin_width:
            raise ValueError("Give either a number of levels or a bin width, not both")
        return self


class MapOptions(MatrixOptions):
    radius: Annotated[tuple[Annotated[int, Field(ge=0, le=MAX_RADIUS)], ...] | None, _OneOrMany] = Field(
        None, description=f"The window's radius in voxels: one number, or one per axis (default: {DEFAULT_RADIUS})."
    )
    radius_mm: Annotated[tuple[Annotated[float, Field(ge=0)], ...] | None, _OneOrMany] = Field(
        None, description="The radius in millimetres instead, rounded to whole voxels: one number, or one per axis."
    )
    aggregate: Literal["merged", "averaged"] = Field(
        "merged", description="Merge the directions into one matrix, or average the features of a matrix for each."
    )
    slicewise: bool = Field(False, description="Keep each window within its slice, as suits thick slices.")

    @model_validator(mode="after")
    def _one_window(self) -> Self:
        if self.radius is not None and self.radius_mm is not None:
            raise ValueError("Give the radius either in voxels or in millimetres, not both")
        if self.slice_axis is not None and not self.slicewise:
            raise ValueError("A slice axis matters only to slice-wise maps; add slicewise, or leave the axis out")
        return self


class MapFileOptions(MapOptions):
    split: bool = Field(False, description="Write a file per feature, with the feature's name added to the file's.")


class FeatureOptions(MatrixOptions):
    aggregate: Annotated[tuple[AggregationName, ...] | None, _OneOrMany] = Field(
        None, min_length=1, description="IBSI aggregations, a row each; averaged and merged are 3-D (default: all six)."
    )
    resample: Annotated[tuple[Annotated[float, Field(ge=0)], ...] | None, _OneOrMany] = Field(
        None, description="Resample to this spacing in mm first: one number, or one per axis, where 0 keeps an axis."
    )
    interpolation: Literal["linear", "cubic"] = Field("linear", description="How intensities are resampled.")
    rounding: bool = Field(
        True, description="Round resampled intensities if the image holds whole numbers, as CT does."
    )
    resegment: tuple[float, float] | None = Field(
        None,
        description="Keep only the voxels in this range, ends included; bins of fixed width start at its lower end.",
    )
    outliers: float | None = Field(
        None, gt=0, description="Then drop the voxels more than this many standard deviations from the region's mean."
    )
