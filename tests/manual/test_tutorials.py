"""Each tutorial's commands, exactly as its page gives them, on phantoms laid out as it describes."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import probseg
from probseg import Image, LabelMap, phantoms
from probseg.cli import main
from probseg.io import read_table, write_image
from tests.brain.test_extraction import head
from tests.io.samples import write_series

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def follow(page):
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", (DOCS / page).read_text("utf-8"), re.S | re.M):
        if language == "csv":
            Path("cases.csv").write_text(block)
        elif language == "python":
            exec(block, {})
        elif language == "sh":
            for line in block.splitlines():
                program, *words = shlex.split(line)
                assert (program, main(words)) == ("probseg", 0), line


def test_brain():
    image, _ = head("t1")
    for subject, unit in (("01", 1), ("02", 3)):
        write_image(Image(unit * image.data, image.grid), f"study/sub-{subject}/anat/sub-{subject}_T1w.nii.gz")
    Path("study/dataset_description.json").write_text(json.dumps({"Name": "study", "BIDSVersion": "1.10.0"}))
    follow("tutorial-brain.md")
    truth = phantoms.brain_phantom(spacing=2.0)[1]
    expected = np.count_nonzero(truth.data == 2) * truth.grid.voxel_size / 1000
    volumes = [float(row["volume_WM_ml"]) for row in read_table("study/derivatives/probseg/summary.csv")]
    assert volumes == pytest.approx([expected] * 2, rel=0.1)


def test_ct():
    for seed, folder in enumerate(["outlined/p1", "outlined/p2", "outlined/p3", "new/q2", "new/q1"]):
        image, truth = phantoms.abdomen_phantom(seed, spacing=5.0)
        Path(folder).parent.mkdir(exist_ok=True)
        write_series(Path(folder), Image(image.data.astype("i2"), image.grid), number=seed + 1)
        if folder.startswith("outlined"):
            write_image(probseg.load_labels(truth, probseg.load(folder)), f"{folder}_outlines.dcm")
    follow("tutorial-ct.md")
    liver_and_spleen = LabelMap(truth.data * (truth.data <= 2), truth.grid, {1: "liver", 2: "spleen"})
    scores = probseg.evaluate(probseg.load_labels("organs/q1_seg.dcm", image), liver_and_spleen).rows
    assert len(scores) == 2 and min(row["dice"] for row in scores) > 0.9
    assert {row["name"] for row in read_table("texture.csv")} == {"liver", "spleen"}


def test_skin():
    for seed in (1, 2):
        image, truth = phantoms.skin_phantom(seed)
        write_image(image, f"photographs/mole{seed}.jpg")
        write_image(LabelMap(np.uint8(255) * (truth.data > 0), truth.grid), f"truth/mole{seed}_segmentation.png")
    follow("tutorial-skin.md")
    assert [float(row["thresholded_jaccard"]) > 0.8 for row in read_table("scores.csv")] == [True, True]
