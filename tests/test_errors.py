import pytest

from probseg.blas import one_blas_thread
from probseg.errors import ProbsegWarning, warn


def test_a_warning_names_the_users_line_even_through_a_decorator():
    with pytest.warns(ProbsegWarning) as caught:
        one_blas_thread()(warn)("Look at the result.")
    assert caught[0].filename == __file__
