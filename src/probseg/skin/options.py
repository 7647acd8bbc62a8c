"""The options of `skin segment` and `skin train`."""

from typing import Literal

from pydantic import Field

from probseg.options import Options


class SegmentOptions(Options):
    """How a photograph is segmented and measured."""

    classifier: Literal["network", "lda"] | None = Field(
        None, description="What gives the lesion probability. By default the network, if the model has one."
    )
    walker: bool = Field(True, description="Settle the border with the random walker; otherwise cut the probability.")
    pixel_mm: float | None = Field(
        None, ge=1e-5, le=10, description="The side of a pixel in millimetres, for measurements in millimetres."
    )


class TrainOptions(Options):
    """How a model is learned."""

    classifier: Literal["network", "lda"] = Field(
        "network", description="With 'lda', fit only the paper's linear discriminant, which takes seconds."
    )
    steps: int | None = Field(
        None,
        ge=1,
        le=1_000_000,
        description="The network's training steps, of 16 views each. By default 150 and one per case, up to 3000.",
    )
    unlabelled: int | None = Field(None, description="A label value that marks pixels to ignore.")
    seed: int = Field(0, ge=0, description="The seed of the first weights and of the training views.")
