"""BIDS: finding a data set's anatomical images, and making the output a derivatives data set."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path

from probseg.errors import InputError
from probseg.io import Case, case_name, is_image, write_table
from probseg.io.guards import read_text, refusing
from probseg.io.records import write_json, write_text
from probseg.segmentation import Segmentation
from probseg.space import Image
from probseg.version import __version__

DESCRIPTION = "dataset_description.json"
OUTSIDE_THE_STANDARD = (
    "records reports summary.csv report.html methods.txt *.csv *.txt *.nrrd *.dcm *_posterior.nii.gz *_prior.nii.gz "
    "*_bias.nii.gz *_uncertainty.nii.gz *_seg.nii.gz *_pve*.nii.gz *_restore.nii.gz"
)


def is_bids(folder: Path) -> bool:
    return any(folder.glob("sub-*/anat")) or any(folder.glob("sub-*/ses-*/anat"))


def _subject(path: Path) -> str:
    return path.name.partition("_")[0].removeprefix("sub-")


def find_images(root: Path, suffix: str | None, participants: Collection[str]) -> list[Case]:
    """One case per image, named by its entities; `extra["place"]` is its folder within the data set."""
    paths = [*root.glob("sub-*/anat/sub-*"), *root.glob("sub-*/ses-*/anat/sub-*")]
    magnitudes = [path for path in paths if "_part-" not in path.name or "_part-mag" in path.name]
    kinds = {path: case_name(path).rpartition("_")[2] for path in sorted(filter(is_image, magnitudes))}
    offered = sorted(set(kinds.values()))
    if suffix is None and len(offered) == 1:
        suffix = offered[0]
    chosen = [path for path, kind in kinds.items() if kind.casefold() == (suffix or "").casefold()]
    if not chosen:
        problem = f"no {suffix} images" if suffix else "not just one kind of image"
        raise InputError(f"{root} has {problem}; choose with --suffix among: {', '.join(offered) or 'none'}.")
    wanted = {label.removeprefix("sub-") for label in participants}
    if unknown := wanted - set(map(_subject, chosen)):
        raise InputError(
            f"{root} has no {suffix} image for {', '.join(sorted(unknown))}; check the participant labels."
        )
    return [
        Case(case_name(path).rpartition("_")[0], path, extra={"place": path.parent.relative_to(root).as_posix()})
        for path in chosen
        if not wanted or _subject(path) in wanted
    ]


def check_derivatives_folder(folder: Path) -> None:
    """Refuse the folder of a raw data set or of another pipeline, whose description would be lost."""
    if (path := folder / DESCRIPTION).exists():
        with refusing(path, "a BIDS description"):
            ours = json.loads(read_text(path)).get("GeneratedBy", [{}])[0].get("Name") == "probseg"
        if not ours:
            raise InputError(f"{folder} is another BIDS data set; write to one such as {folder}/derivatives/probseg.")


def sidecars(result: Segmentation, stem: str) -> dict[str, bytes]:
    """The metadata that BIDS asks of masks and preprocessed images."""
    metadata: dict[str, Mapping[str, object]] = {}
    for key, value in result.maps.items():
        if key == "desc-brain_mask":
            metadata[key] = {"Type": "Brain"}
        elif key.startswith("desc-preproc_") and isinstance(value, Image):
            outside = value.data[result.labels.data == 0]
            metadata[key] = {"SkullStripped": bool(outside.astype(bool).mean() < 0.01) if outside.size else True}
    return {f"{stem}_{key}.json": json.dumps(content).encode() for key, content in metadata.items()}


def describe_derivatives(folder: Path, names: Mapping[str, str]) -> None:
    description = {
        "Name": "probseg segmentations",
        "BIDSVersion": "1.10.0",
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": "probseg", "Version": __version__}],
    }
    write_json(folder / DESCRIPTION, description)
    write_table(
        [{"index": value, "name": name} for value, name in names.items()], folder / "dseg.tsv", ("index", "name")
    )
    write_text(folder / ".bidsignore", "\n".join(OUTSIDE_THE_STANDARD.split()) + "\n")
