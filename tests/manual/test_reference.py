from pathlib import Path

import pytest

from docs.make_reference import PAGES


@pytest.mark.parametrize("file", PAGES)
def test_the_reference_matches_the_code(file):
    written = (Path(__file__).parents[2] / "docs" / file).read_text("utf-8")
    assert written == PAGES[file](), "run `make reference`"
