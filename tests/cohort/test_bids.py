import json

import pytest
from bids import BIDSLayout

import probseg
from probseg import InputError
from probseg.cohort.inputs import find_cases
from probseg.cohort.options import SelectionOptions
from probseg.io import write_image
from tests.cohort.examples import ball

IMAGES = [
    "sub-01/ses-a/anat/sub-01_ses-a_run-1_T1w.nii.gz",
    "sub-01/ses-a/anat/sub-01_ses-a_run-2_T1w.nii.gz",
    "sub-01/ses-a/anat/sub-01_ses-a_T2w.nii.gz",
    "sub-02/anat/sub-02_part-mag_T1w.nii",
    "sub-02/anat/sub-02_part-phase_T1w.nii",
]


@pytest.fixture
def study(tmp_path):
    for name in IMAGES:
        ball(tmp_path / name)
    (tmp_path / "dataset_description.json").write_text(json.dumps({"Name": "study", "BIDSVersion": "1.10.0"}))
    return tmp_path


def ids(study, usual=None, **selection):
    return [case.id for case in find_cases(study, SelectionOptions.parse(selection), usual).cases]


def test_subjects_sessions_and_runs_are_found_and_filtered(study):
    assert ids(study, "T1w") == ["sub-01_ses-a_run-1", "sub-01_ses-a_run-2", "sub-02_part-mag"]
    assert ids(study, "T1w", participant_label=["sub-02"]) == ["sub-02_part-mag"]
    assert ids(study, "T1w", suffix="t2w") == ["sub-01_ses-a"]
    with pytest.raises(InputError, match="no T1w image for 03"):
        ids(study, "T1w", participant_label=["01", "03"])
    with pytest.raises(InputError, match="--suffix among: T1w, T2w"):
        ids(study)


def test_the_raw_data_set_is_not_an_output_folder(study):
    with pytest.raises(InputError, match="another BIDS data set"):
        probseg.run("brain segment", study, study)


def test_the_output_is_a_derivative_in_which_smriprep_would_find_its_tissues(study):
    write_image(probseg.phantoms.brain_phantom()[0], study / IMAGES[0])
    (study / IMAGES[1]).unlink()
    out = study / "derivatives/probseg"
    assert not probseg.run("brain segment", study, out, participant_label=["01"]).failed
    layout = BIDSLayout(study, derivatives=out)
    plain = {"scope": "derivatives", "subject": "01", "session": "a", "run": 1, "space": None, "extension": ".nii.gz"}
    assert len(layout.get(suffix="dseg", desc=None, **plain)) == 1
    assert [file.entities["label"] for file in layout.get(suffix="probseg", **plain)] == ["CSF", "GM", "WM"]
    assert layout.get(suffix="mask", desc="brain", **plain)[0].get_metadata()["Type"] == "Brain"
    assert "SkullStripped" in layout.get(suffix="T1w", desc="preproc", **plain)[0].get_metadata()
    assert (out / "dseg.tsv").read_text().startswith("index\tname\n1\tGM\n2\tWM\n3\tCSF")
