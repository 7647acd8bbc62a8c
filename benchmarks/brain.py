"""The tables of docs/brain.md: brain.py brainweb|ibsr|fractions|ablation|speed."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from brain_peers import PEERS
from environments import peer
from measure import DATA, PROBSEG, print_table, run
from scipy import ndimage

import probseg
from probseg import io, metrics
from probseg.space import Image, LabelMap
from probseg.space.resample import grid_at, resample

BRAIN = DATA / "brain"
ABLATIONS = {
    "Default": {},
    "No spatial mixture": {"spatial_components": 0},
    "No regional term": {"regional_mm": 0},
    "No MRF": {"mrf": 0},
    "No bias field": {"bias_degree": 0},
    "No partial volume": {"partial_volume": False},
    "No denoising": {"denoise": False},
    "No deep nuclei": {"deep_nuclei": False},
    "The paper's configuration": {"preset": "paper"},
    "The paper's, without spatial mixture and regional term": {
        "preset": "paper",
        "spatial_components": 0,
        "regional_mm": 0,
    },
}


def dice(found, truth):
    return [metrics.dice(found == k, truth == k) for k in (1, 2, 3)]


def degraded(folder):
    """The fifteen BrainWeb cases, made by the tool that comes with the data."""
    run(sys.executable, DATA.parent / "tools" / "degrade.py", folder)
    return io.read_cases(folder / "cases.csv")


def brainweb_scores(found, truth, _):
    return dice(found, truth)


def ibsr_scores(found, truth, values):
    """Dice of GM and WM without the sulcal CSF that IBSR labels GM, and the share of that which is called CSF."""
    dark = (truth == 1) & (values < (np.median(values[truth == 1]) + np.median(values[truth == 3])) / 2)
    scored = (truth > 0) & ~dark
    return [*dice(found[scored], truth[scored])[:2], np.mean(found[dark] == 3)]


def scores(case, score, settings):
    """A row of scores for each set of options."""
    image = probseg.load(case.image)
    mask = io.load_mask(case.mask, image)
    truth, values = io.load_labels(case.labels, image).data[mask], image.data[mask]
    return [score(probseg.brain.segment(image, mask, **each).labels.data[mask], truth, values) for each in settings]


def cells(values):
    return [f"{value:.3f}" for value in values]


def fractions(_):
    """Against the true fractions of the 2 mm BrainWeb volume, and against FAST's of a real scan."""
    folder = BRAIN / "brainweb" / "2mm"
    result = probseg.brain.segment(folder / "image.nii.gz", folder / "mask.nii.gz")
    true = [probseg.load(folder / f"pve_{name}.nii.gz").data / 255 for name in ("gm", "wm", "csf")]
    rows = list(compare_fractions("BrainWeb 2 mm, against the truth", result, true))
    result = probseg.brain.segment(BRAIN / "fast" / "image.nii.gz")
    solid = [probseg.load(BRAIN / "fast" / f"fast_pve_{name}.nii.gz").data for name in ("gm", "wm")]
    grey, white = (each / each.max() for each in solid)
    rows += compare_fractions("A real scan, against FAST", result, [grey, white, np.maximum(1 - grey - white, 0)])
    print_table(["Case", "Tissue", "Mean absolute error", "Dice", "mL", "Reference mL"], rows)


def compare_fractions(case, result, reference):
    mask = result.labels.data > 0
    theirs = np.array([each[mask] for each in reference])
    agreement = dice(result.labels.data[mask], 1 + theirs.argmax(0))
    for name, shares, overlap in zip(result.fractions.channels, theirs, agreement, strict=True):
        error = np.abs(result.fractions.channel(name)[mask] - shares).mean()
        volumes = result.volumes[name], shares.sum() * result.grid.voxel_size / 1000
        yield [case, name, *cells([error, overlap]), *(f"{volume:.0f}" for volume in volumes)]


def brainweb(folder):
    others = [
        io.Case(name, *(BRAIN / "brainweb" / name / f"{part}.nii.gz" for part in ("image", "labels", "mask")))
        for name in ("subject18", "2mm")
    ]
    cases = [*degraded(folder), *others]
    print_table(["Case", "GM", "WM", "CSF"], [[c.id, *cells(*scores(c, brainweb_scores, [{}]))] for c in cases])


def ibsr(_):
    found = {case.id: scores(case, ibsr_scores, [{}])[0] for case in io.read_cases(BRAIN / "ibsr" / "cases.csv")}
    found["Mean"] = np.mean(list(found.values()), axis=0)
    print_table(["Case", "GM", "WM", "Dark voxels called CSF"], [[name, *cells(row)] for name, row in found.items()])


def ablation(folder):
    sets = ((degraded(folder), brainweb_scores), (io.read_cases(BRAIN / "ibsr" / "cases.csv"), ibsr_scores))
    means = [np.mean([scores(case, score, ABLATIONS.values()) for case in cases], axis=0) for cases, score in sets]
    header = ["Configuration", "BrainWeb GM", "WM", "CSF", "IBSR GM", "WM", "Dark voxels called CSF"]
    print_table(header, [[name, *cells(row)] for name, row in zip(ABLATIONS, np.hstack(means), strict=True)])


def halved(case, folder):
    """The case at 0.5 mm, with its noise intact."""
    image, paths = probseg.load(case.image), (folder / "fine.nii.gz", folder / "fine_mask.nii.gz")
    grid = grid_at(image.grid, 0.5)
    io.write_image(Image(ndimage.zoom(image.data, 2, order=0, mode="nearest", grid_mode=True), grid), paths[0])
    io.write_image(resample(LabelMap(io.load_mask(case.mask, image).view("u1"), image.grid), grid), paths[1])
    return paths


def speed(folder):
    case = next(case for case in degraded(folder) if case.id == "pn3_rf20")

    def ours(image, *more):
        return run(*PROBSEG, "brain", "segment", image, *more, "-o", folder / "out", "--threads=1", "--overwrite")

    fine, fine_mask = halved(case, folder)
    ours(case.image)  # compiles
    costs = {
        "probseg": ours(case.image, "--mask", case.mask),
        "probseg, no mask": ours(case.image),
        "probseg, 0.5 mm": ours(fine, "--mask", fine_mask),
    }
    python, script = peer("brain"), Path(__file__).with_name("brain_peers.py")
    costs |= {name: run(python, script, name, case.image, case.mask, folder / "peer.nii.gz") for name in PEERS}
    rows = [[name, cost.cpu, cost.cpu / costs["probseg"].cpu, round(cost.peak_mb)] for name, cost in costs.items()]
    print_table(["Whole process", "CPU seconds", "Times probseg's", "Peak MB"], rows)


if __name__ == "__main__":
    tables = {table.__name__: table for table in (brainweb, ibsr, fractions, ablation, speed)}
    with probseg.threads(1), TemporaryDirectory() as scratch:
        tables[sys.argv[1]](Path(scratch))
