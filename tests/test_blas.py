import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import probseg
from probseg.blas import one_blas_thread
from probseg.skin import recipe


def most_threads():
    return max(library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas")


@pytest.fixture(autouse=True)
def two_threads():
    with threadpool_limits(2):
        if most_threads() < 2:
            pytest.skip("this BLAS has no threads to limit")
        yield


def test_calls_that_overlap_leave_the_users_setting():
    first, second = one_blas_thread(), one_blas_thread()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert most_threads() == 1
    second.__exit__(None, None, None)
    assert most_threads() == 2


def test_a_method_holds_the_limit_and_lifts_it_even_on_an_error(monkeypatch):
    def failing(*_):
        raise probseg.FitError(f"{most_threads()} thread")

    monkeypatch.setattr(recipe, "best_look", failing)
    with pytest.raises(probseg.FitError, match=r"^1 thread"):
        probseg.skin.segment(np.zeros((64, 64, 3), np.uint8))
    assert most_threads() == 2
