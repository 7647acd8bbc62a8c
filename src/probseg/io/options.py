"""The choices that open a file which holds more than one image."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from pydantic import Field, field_validator

from probseg.io.choices import Choices, chosen
from probseg.options import Options


class ReadOptions(Options):
    """Each applies only to a file that leaves that choice open, so one set serves all the files of a command."""

    series: str | None = Field(
        None, description="The DICOM series to read from a folder with several: its number, description or UID."
    )
    volume: int | None = Field(None, ge=0, description="The volume or page to read from a file with several, from 0.")
    segment: tuple[str, ...] = Field(
        (), description="The segments or structures to read from a DICOM SEG, RTSTRUCT or .seg.nrrd, by name."
    )
    resample_slices: bool = Field(False, description="Interpolate unevenly spaced DICOM slices onto an even grid.")

    @field_validator("series", mode="before")
    @classmethod
    def _number_as_text(cls, value: Any) -> Any:
        return str(value) if type(value) is int else value

    @field_validator("segment", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return (value,) if isinstance(value, str) else value


def reading_options() -> Mapping[str, Any]:
    """The options of the enclosing `reading` block, to hand to another process or thread."""
    return chosen.get()._asdict()


@contextmanager
def reading(**options: Any) -> Iterator[None]:
    """Apply `ReadOptions` to every file that is loaded inside the block."""
    token = chosen.set(Choices(**dict(ReadOptions.parse({**reading_options(), **options}))))
    try:
        yield
    finally:
        chosen.reset(token)
