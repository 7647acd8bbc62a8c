"""Options are declared once, as fields; flags, settings keys and provenance all derive from the field."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any, Literal, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from probseg.errors import InputError


def choices_of(annotation: Any) -> list[str]:
    """The words that a field of this type accepts, if it accepts only some."""
    if get_origin(annotation) is Literal:
        return [str(choice) for choice in get_args(annotation)]
    return [choice for part in get_args(annotation) for choice in choices_of(part)]


def _respelt(value: Any, choices: list[str]) -> Any:
    if isinstance(value, list | tuple):
        return [_respelt(each, choices) for each in value]
    return next((choice for choice in choices if isinstance(value, str) and choice == value.strip().lower()), value)


class Options(BaseModel):
    """Subclass with `name: type = Field(default, ge=..., description="The help text.")`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _any_letter_case(cls, values: dict[str, Any]) -> dict[str, Any]:
        choices = {name: choices_of(field.annotation) for name, field in cls.model_fields.items() if name in values}
        return {name: _respelt(value, choices[name]) if choices.get(name) else value for name, value in values.items()}

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Check `values` against the fields, and fill in the defaults."""
        try:
            return cls.model_validate(dict(values))
        except ValidationError as error:
            raise InputError(cls._explain(error.errors()[0])) from None

    @classmethod
    def take(cls, values: dict[str, Any]) -> Self:
        """Remove this class's fields from `values` and parse them, leaving the rest for others."""
        return cls.parse({name: values.pop(name) for name in cls.model_fields if name in values})

    @classmethod
    def _explain(cls, problem: Mapping[str, Any]) -> str:
        reason = problem["msg"].removeprefix("Value error, ").rstrip(".")
        if not problem["loc"]:
            return f"{reason}."
        name = str(problem["loc"][0])
        if problem["type"] == "extra_forbidden":
            close = get_close_matches(name, cls.model_fields, n=1)
            remedy = f"did you mean {close[0]!r}?" if close else f"the options are {', '.join(cls.model_fields)}."
            return f"There is no option {name!r}; {remedy}"
        if problem["type"] == "missing":
            reason = "it needs more values"
        reason = reason.replace("Input should", "it should").partition(", unable to parse")[0]
        return f"Option {name} cannot be {problem['input']!r}: {reason}."
