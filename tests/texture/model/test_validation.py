from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import probseg
from probseg import InputError, ProbsegWarning
from probseg.cohort.validation import make_folds
from probseg.io import Case
from tests.texture.model.abdomens import liver_case


@given(st.lists(st.sampled_from([None, "0", "1", "2", "3"]), max_size=20), st.integers(2, 6), st.integers(0, 9))
def test_folds_hold_every_case_once_and_keep_patients_together(groups, count, seed):
    cases = [Case(str(number), None, group=group) for number, group in enumerate([None, None, *groups])]
    folds = make_folds(cases, count, seed)
    assert sorted(case.id for fold in folds for case in fold) == sorted(case.id for case in cases)
    assert all(folds)
    for group in set(groups) - {None}:
        assert sum(any(case.group == group for case in fold) for fold in folds) == 1


def test_one_patient_is_refused():
    with pytest.raises(InputError, match="two patients"):
        probseg.validate([replace(liver_case(seed), group="same") for seed in (0, 1)])


@pytest.mark.filterwarnings("ignore:The model finds only")
def test_a_copy_in_another_fold_is_reported():
    with pytest.warns(ProbsegWarning, match="copies"):
        validation = probseg.validate([liver_case(0), replace(liver_case(0), id="copy")], texture=False)
    assert [(row["model"], row["in_training"]) for row in validation.rows] == [("no_texture", True)] * 2
