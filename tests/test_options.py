import pytest
from pydantic import Field

from probseg.errors import InputError
from probseg.options import Options


class Window(Options):
    radius: int = Field(2, ge=1)
    range: tuple[float, float] | None = None


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"radius": "wide"}, "Option radius cannot be 'wide': it should be a valid integer."),
        ({"radius": 0}, "Option radius cannot be 0: it should be greater than or equal to 1."),
        ({"range": [0]}, "Option range cannot be [0]: it needs more values."),
        ({"raduis": 1}, "There is no option 'raduis'; did you mean 'radius'?"),
    ],
)
def test_a_bad_value_is_explained(values, message):
    with pytest.raises(InputError) as refusal:
        Window.parse(values)
    assert str(refusal.value) == message
