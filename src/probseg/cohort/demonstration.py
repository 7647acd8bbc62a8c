"""The demo: all three methods on phantoms whose truth is known, run as a user's own files would be."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from probseg import phantoms, texture
from probseg.cohort.evaluation import evaluate
from probseg.cohort.running import run
from probseg.errors import InputError
from probseg.io import FilePath, load_result, write_image, write_table
from probseg.io.records import write_text
from probseg.report import overview_page, thumbnail
from probseg.space import Image, LabelMap

Row = dict[str, Any]

TRAINING_SEEDS = (1, 2, 3)
PARTS = {
    "brain": ("Brain MR", "Grey matter, white matter and CSF in the ICBM152 template, with noise and shading added."),
    "ct": ("Abdominal CT", "Organs of a phantom, by a model that was trained on three other phantoms."),
    "skin": ("Dermoscopy", "The lesion in a phantom photograph, by the model that ships with probseg."),
}


def _write_case(folder: Path, case: str, phantom: tuple[Image, LabelMap]) -> dict[str, str]:
    ending = ".png" if phantom[0].grid.ndim == 2 else ".nii.gz"
    row = {"id": case, "image": f"{case}{ending}", "labels": f"{case}_labels{ending}"}
    write_image(phantom[0], folder / row["image"])
    write_image(phantom[1], folder / row["labels"])
    return row


def _segment(
    folder: Path, part: str, method: str, phantom: tuple[Image, LabelMap], **more: Any
) -> tuple[list[Row], Row]:
    """Each class's score, and the part's section of the page."""
    image = _write_case(folder / "inputs", part, phantom)["image"]
    run(method, folder / "inputs" / image, folder / part, overwrite=True, **more)
    result = replace(load_result(folder / part), image=phantom[0])
    scores = evaluate(result, phantom[1], distances=False, calibration=False).rows
    title, text = PARTS[part]
    dice = ", ".join(f"{score['class']} {score['dice']:.2f}" for score in scores)
    text += f" Dice against the phantom's truth: {dice}."
    section = {"title": title, "text": text, "link": f"{part}/report.html", "picture": thumbnail(result, 300)}
    return [{"id": part, "status": "ok", "class": score["class"], "dice": score["dice"]} for score in scores], section


def _train_organs(inputs: Path) -> Path:
    rows = [_write_case(inputs, f"abdomen{seed}", phantoms.abdomen_phantom(seed)) for seed in TRAINING_SEEDS]
    write_table(rows, inputs / "abdomens.csv")
    texture.train(inputs / "abdomens.csv").save(inputs / "organs.model")
    return inputs / "organs.model"


def demo(folder: FilePath) -> list[Row]:
    """Write phantoms, their results and `report.html` into `folder`, and return each class's Dice."""
    folder = Path(folder).expanduser().absolute()
    mark, names = folder / ".probseg-demo", ("inputs", "report.html", "summary.csv", *PARTS)
    if not mark.exists() and any((folder / name).exists() for name in names):
        raise InputError(f"{folder} holds other work under the names that the demo uses; choose a new folder.")
    write_text(mark, "probseg demo wrote this folder, and may write over it.\n")
    parts = [
        _segment(folder, "brain", "brain segment", phantoms.brain_phantom(spacing=1.0)),
        _segment(folder, "ct", "texture predict", phantoms.abdomen_phantom(), model=_train_organs(folder / "inputs")),
        _segment(folder, "skin", "skin segment", phantoms.skin_phantom()),
    ]
    rows, sections = [row for scores, _ in parts for row in scores], [section for _, section in parts]
    write_table(rows, folder / "summary.csv")
    write_text(folder / "report.html", overview_page("The probseg demo", sections))
    return rows
