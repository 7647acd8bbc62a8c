"""Which file is taken for which case, in the layouts that studies have."""

import pytest

import probseg
from probseg import InputError, ProbsegWarning
from probseg.cohort.case_files import gather_files, without_paths
from probseg.cohort.inputs import find_cases
from probseg.cohort.options import SelectionOptions


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def chosen(source, role, folder):
    inputs = find_cases(source, SelectionOptions(), "T1w")
    gathered = gather_files(inputs, (role,), {role: folder})
    return {
        case.id: files[role].relative_to(folder).as_posix() if role in files else None
        for case, files in zip(inputs.cases, gathered, strict=True)
    }


def test_a_mask_never_stands_in_for_a_missing_lesion_or_channel(tmp_path):
    images = make(tmp_path / "in", "a.nii", "b.nii")
    more = make(tmp_path / "more", "a_mask.nii", "a_lesion.nii", "a_labels.nii", "b_mask.nii")
    assert chosen(images, "lesion", more) == {"a": "a_lesion.nii", "b": None}
    assert chosen(images, "mask", more) == {"a": "a_mask.nii", "b": "b_mask.nii"}
    t2 = make(tmp_path / "t2", "a.nii", "a_mask.nii", "b.nii")
    assert chosen(images, "channels", t2) == {"a": "a.nii", "b": "b.nii"}


def test_an_image_is_not_its_own_mask(tmp_path):
    make(tmp_path, "a.nii", "a_mask.nii", "b.nii")
    with pytest.warns(ProbsegWarning, match="Left out"), pytest.raises(InputError, match="no mask for b"):
        chosen(tmp_path, "mask", tmp_path)


def test_a_folder_of_lesions_that_matches_no_case_is_pointed_out(tmp_path):
    with pytest.warns(ProbsegWarning, match="none has its lesion"):
        chosen(make(tmp_path / "in", "a.nii", "b.nii"), "lesion", make(tmp_path / "lesions", "flair_a.nii"))


def test_a_subfolder_for_each_case(tmp_path):
    make(tmp_path, *(f"{case}/{name}.nii.gz" for case in "xy" for name in ("image", "mask", "labels")))
    assert chosen(tmp_path, "mask", tmp_path) == {"x": "x/mask.nii.gz", "y": "y/mask.nii.gz"}
    with pytest.warns(ProbsegWarning, match="Left out"):
        assert chosen(tmp_path / "x", "mask", tmp_path / "x") == {"image": "mask.nii.gz"}
    make(tmp_path, "y/t2.nii.gz")
    with pytest.raises(InputError, match="holds no images"):
        chosen(tmp_path, "mask", tmp_path)


def test_masks_come_from_another_pipelines_derivatives(tmp_path):
    masks = [f"sub-01/anat/sub-01{space}_desc-brain_mask.nii.gz" for space in ("", "_space-MNI")]
    study, theirs = make(tmp_path / "study", "sub-01/anat/sub-01_T1w.nii.gz"), make(tmp_path / "theirs", *masks)
    assert chosen(study, "mask", theirs) == {"sub-01": masks[0]}


def test_a_photograph_may_be_called_lesion(tmp_path):
    assert [case.id for case in find_cases(make(tmp_path, "lesion.jpg"), SelectionOptions()).cases] == ["lesion"]


def test_two_files_of_one_case_are_named(tmp_path):
    with pytest.raises(InputError, match=r"a\.jpg and a\.png"):
        probseg.run("skin segment", make(tmp_path, "a.jpg", "a.png"), tmp_path / "out")


def test_no_name_but_the_cases_own_is_left_in_a_message(tmp_path):
    make(tmp_path, "Doe/Jane Doe.7.dcm", "Doe/2", "1_Doe.nii", "1_mask.nii")
    files = {"image": tmp_path / "Doe", "seeds": tmp_path / "1_Doe.nii", "mask": tmp_path / "1_mask.nii"}
    message = f"{files['image']}/Jane Doe.7.dcm, Jane Doe.7.dcm, {files['seeds']}; {files['mask']} Does 2."
    expected = "<a file of image>, <a file of image>, <seeds>; 1_mask.nii Does 2."
    assert without_paths(message, "1", files) == expected
