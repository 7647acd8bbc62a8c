"""The options that concern many cases, not any one method."""

from typing import Literal, Self

from pydantic import Field, model_validator

from probseg.options import Options


class ClusterOptions(Options):
    jobs: int | None = Field(None, ge=1, description="Start this many local Dask workers, which share the cores.")
    scheduler: str | None = Field(None, description="Join the Dask scheduler at this address.")


class SelectionOptions(Options):
    participant_label: tuple[str, ...] = Field((), description="In a BIDS data set, run only these subjects.")
    suffix: str | None = Field(None, description="In a BIDS data set, the kind of image to run, such as T1w or CT.")
    part: tuple[int, int] | None = Field(
        None, description="K N: run only the Kth (from 1) of N equal parts of the cases, as one task of a job array."
    )

    @model_validator(mode="after")
    def _part_exists(self) -> Self:
        if self.part and not 1 <= self.part[0] <= self.part[1]:
            raise ValueError(f"There is no part {self.part[0]} of {self.part[1]}; parts count from 1")
        return self


class OutputOptions(Options):
    export: tuple[Literal["nrrd", "itksnap", "dicom-seg", "fast"], ...] = Field(
        (), description="Also write Slicer's .seg.nrrd, an ITK-SNAP label file, DICOM SEG, or FSL FAST's files."
    )
    overwrite: bool = Field(
        False,
        description="Redo finished cases and replace files in the way, though never an input or an edited result.",
    )


class EvaluationOptions(Options):
    truth_convention: Literal["bids", "fast", "freesurfer"] | None = Field(
        None, description="How the truth numbers brain tissues."
    )
    result_convention: Literal["bids", "fast", "freesurfer"] | None = Field(
        None, description="How a result from another tool numbers brain tissues."
    )
    unlabelled: int | None = Field(None, description="Leave out the voxels where the truth has this value.")
    tolerance: float = Field(1.0, ge=0, description="The tolerance of surface Dice, in mm (pixels for a photograph).")
    distances: bool = Field(True, description="Measure HD95, mean surface distance and surface Dice.")
    calibration: bool = Field(True, description="Measure calibration, where the result has probabilities.")
