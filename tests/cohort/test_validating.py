import pytest

import probseg
from probseg import InputError
from tests.cohort.examples import cohort


def test_a_users_table_called_validation_is_never_lost(tmp_path):
    cohort(tmp_path, "ab")
    text = "id,image,labels\na,in/a.nii.gz,seeds.nii.gz\nb,in/b.nii.gz,seeds.nii.gz\n"
    for name in ("cases.csv", "validation.csv"):
        (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match="not part of an earlier result"):
        probseg.validate(tmp_path / "cases.csv", tmp_path)
    with pytest.raises(InputError, match="would replace an input"):
        probseg.validate(tmp_path / "validation.csv", tmp_path, overwrite=True)
    assert (tmp_path / "validation.csv").read_text() == text
