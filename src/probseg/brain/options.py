"""The options of `probseg brain segment`."""

from typing import Any, Literal

from pydantic import Field, model_validator

from probseg.options import Options

PAPER = {
    "denoise": False,
    "bias_degree": 0,
    "partial_volume": False,
    "deep_nuclei": False,
    "solver": "icm",
    "mrf": 1.0,
    "max_rounds": 30,
}
"""The paper's configuration: a spatial mixture, the regional term and ICM, and nothing of ours."""


class BrainOptions(Options):
    contrast: Literal["auto", "t1", "t2", "pd"] = Field(
        "auto", description="The scan's weighting. auto reads it from the atlas; a stated one is checked against it."
    )
    preset: Literal["default", "paper"] = Field(
        "default", description="paper sets the options that you do not give to the published method's."
    )
    start: Literal["em", "kmeans"] = Field("em", description="How the first parameters are drawn from the atlas.")
    denoise: bool = Field(True, description="Average like neighbours, as strongly as the scan's noise calls for.")
    bias_degree: int = Field(
        4, ge=0, le=8, description="The degree of the bias field's polynomial; 0 switches the correction off."
    )
    partial_volume: bool = Field(True, description="Model voxels that hold two tissues, and estimate their fractions.")
    spatial_components: int = Field(
        4, ge=0, le=16, description="Gaussians over position and intensity for each tissue; 0 for none."
    )
    regional_mm: float = Field(
        12.0, ge=0, le=100, description="The width of the regions in which a tissue should be even; 0 for none."
    )
    deep_nuclei: bool = Field(
        True, description="Expect GM in the thalamus and basal ganglia, and WM in the brain stem and corpus callosum."
    )
    mrf: float = Field(0.1, ge=0, le=10, description="How strongly a voxel follows each neighbour; 0 for not at all.")
    solver: Literal["mean_field", "icm"] = Field("mean_field", description="How the Markov random field is solved.")
    max_rounds: int = Field(10, ge=1, le=200, description="The most rounds of labelling and estimation.")
    tolerance: float = Field(
        0.005, gt=0, le=1, description="Stop once a round changes less than this share of the labels."
    )

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, values: dict[str, Any]) -> dict[str, Any]:
        return PAPER | values if values.get("preset") == "paper" else values
