"""Options are declared once, as fields; flags, settings keys and provenance all derive from the field."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from probseg.errors import InputError


class Options(BaseModel):
    """Subclass with `name: type = Field(default, ge=..., description="The help text.")`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Check `values` against the fields, and fill in the defaults."""
        try:
            return cls.model_validate(dict(values))
        except ValidationError as error:
            raise InputError(cls._explain(error.errors()[0])) from None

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
        return f"Option {name} cannot be {problem['input']!r}: {reason.replace('Input should', 'it should')}."
