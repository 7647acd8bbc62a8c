"""The tables of docs/ct.md: python benchmarks/ct.py [organs] [fields] [search] [sarcoma] [mr] [forest] [speed]

The peer is a random forest on scikit-image's features (ct_forest.py).
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from environments import peer
from measure import DATA, PROBSEG, print_table, run
from scipy import ndimage

import probseg
from probseg import texture
from probseg.io import read_cases
from probseg.metrics import dice

CT = DATA / "ct"
BTCV, IRCAD = CT / "btcv/cases.csv", CT / "ircad/image.nii.gz"
ORGANS = ["liver", "spleen", "kidney_right", "kidney_left"]
FOREST = Path(__file__).with_name("ct_forest.py")
VARIANTS = {
    "Defaults": {},
    "`--no-refine`": {"refine": False},
    "`--no-adapt`": {"adapt": False},
    "`--decision ml`": {"decision": "ml"},
}


def scan(name):
    """An image and its labels. IRCAD's liver is given its tumours, and the vessels that it encloses in a slice."""
    image, labels = probseg.load(CT / name / "image.nii.gz"), probseg.load_labels(CT / name / "labels.nii.gz").data
    if name == "ircad":
        labels = np.stack([ndimage.binary_fill_holes(each) for each in np.isin(labels, (1, 11)).T], 0).T
    return image, labels


def overlaps(result, truth):
    return [dice(result.labels.data == value, truth == value) for value in range(1, 5)]


def organs():
    cases, scores = read_cases(BTCV), {}
    for case in cases:
        model, truth = texture.train([each for each in cases if each != case]), probseg.load_labels(case.labels).data
        trials = [(name, model, options) for name, options in VARIANTS.items()]
        for name, variant, options in [*trials, ("Without texture", model.without_texture(), {})]:
            scores.setdefault(name, []).append(overlaps(texture.predict(case.image, variant, **options), truth))
    rows = [[name, *np.mean(each, 0), np.mean(each), np.min(each)] for name, each in scores.items()]
    print_table(["Leaving one of BTCV out", *ORGANS, "Mean", "Worst"], rows)


def fields():
    """Other scanners and contrast phases, and parts of a scan that hold only some of the organs."""
    model, (ircad, liver), (image, labels) = texture.train(BTCV), scan("ircad"), scan("totalseg")
    rows = [["IRCAD", overlaps(texture.predict(ircad, model), liver)[0], *["not labelled"] * 3]]
    for name, box in {
        "TotalSegmentator, no contrast": np.s_[:, :, :],
        "Its top 51 mm": np.s_[:, :, 95:],
        "Its right side": np.s_[55:, :, :],
        "Up to the tip of the liver": np.s_[:, :, :84],
        "Below the kidneys": np.s_[:, :, :62],
    }.items():
        result, truth = texture.predict(replace(image, data=image.data[box], grid=image.grid[box]), model), labels[box]
        cells = zip(range(1, 5), ORGANS, overlaps(result, truth), strict=True)
        rows.append([name, *(d if (truth == v).any() else f"absent, {result.volumes[o]:.0f} ml" for v, o, d in cells)])
    print_table(["Trained on BTCV", *ORGANS], rows)


def planted(image, parenchyma, kind, seed):
    """Twenty 10 mm balls of values drawn from the liver, and ordered like a pattern; and their centres."""
    rng, data, spacing = np.random.default_rng(seed), image.data.copy(), image.grid.spacing
    reach = (5 // spacing).astype(int) + 1
    places, centres = np.argwhere(ndimage.minimum_filter(parenchyma, 2 * reach + 1)), []
    while len(centres) < 20:
        centre = places[rng.integers(len(places))]
        if all(np.linalg.norm((centre - other) * spacing) > 22 for other in centres):
            centres.append(centre)
    offsets = np.moveaxis(np.indices(2 * reach + 1), 0, -1) - reach
    ball, pool = np.linalg.norm(offsets * spacing, axis=-1) <= 5, data[parenchyma]
    for centre in centres:
        noise = rng.normal(size=ball.shape)
        pattern = {
            "Blobs": ndimage.gaussian_filter(noise, rng.uniform(0.8, 2) / spacing),
            "Stripes": np.sin(offsets @ (spacing * rng.normal(0, 1, 3))) + 0.1 * noise,
            "White noise": noise,
        }[kind]
        values = np.sort(rng.choice(pool, ball.sum()))
        data[tuple(map(slice, centre - reach, centre + reach + 1))][ball] = values[pattern[ball].argsort().argsort()]
    return replace(image, data=data), np.array(centres)


def search():
    image, labels = probseg.load(IRCAD), probseg.load_labels(CT / "ircad/labels.nii.gz").data
    masks, rows = {"Liver and tumours": np.isin(labels, (1, 11)), "With its vessels": scan("ircad")[1]}, []
    tumours, _ = ndimage.label(labels == 11)
    for name, mask in masks.items():
        ranks = texture.search(image, mask).maps["ranks"].data
        first = sorted(ranks[(tumours == each) & (ranks > 0)].min() for each in (1, 2))
        rows.append([name, "The two real tumours", f"ranks {first[0]} and {first[1]}", _false(ranks, tumours, [])])
        for seed, kind in enumerate(["Blobs", "Stripes", "White noise"], 100):
            changed, centres = planted(image, labels == 1, kind, seed)
            ranks = texture.search(changed, mask).maps["ranks"].data
            hits = ranks[tuple(centres.T)]
            rows.append([name, kind, f"{np.count_nonzero(hits)} of 20", _false(ranks, tumours, hits)])
    print_table(["Mask", "Looked for", "Found", "False candidates"], rows)


def _false(ranks, tumours, hits):
    return len(set(range(1, int(ranks.max()) + 1)) - set(hits) - set(np.unique(ranks[tumours > 0])))


def sarcoma():
    """Whole scans, and boxes whose six sides are each a random 5 to 25 mm from the tumour."""
    rng, whole, boxed = np.random.default_rng(0), read_cases(CT / "sarcoma/cases.csv"), []
    for case in whole:
        labels = probseg.load_labels(case.labels)
        before, after = np.rint(rng.uniform(5, 25, (2, 3)) / labels.grid.spacing).astype(int)
        tumour, mask = np.argwhere(labels.data), np.zeros(labels.grid.shape, bool)
        mask[tuple(map(slice, (tumour.min(0) - before).clip(0), tumour.max(0) + 1 + after))] = True
        boxed.append(replace(case, mask=mask))
    columns, rows = ["dice", "hd95_mm", "calibration_error", "dice_no_texture"], []
    for name, cases in {"None": whole, "A loose box": boxed}.items():
        (summary,) = probseg.validate(cases).summary
        rows.append([name, *(summary[column] for column in columns)])
    print_table(["Mask", "Dice", "HD95, mm", "Calibration error", "Dice without texture"], rows)


def mr():
    """Three brains of IBSR to train on, and a fourth to score."""
    *training, case = (replace(each, mask=None) for each in read_cases(DATA / "brain/ibsr/cases.csv")[:4])
    model, truth = texture.train(training, {1: "GM", 2: "WM", 3: "ventricles"}), probseg.load_labels(case.labels).data
    rows = [["Defaults", *overlaps(texture.predict(case.image, model), truth)[:3]]]
    print_table(["Trained on three of IBSR", "GM", "WM", "Ventricles"], rows)


def forest():
    scores = map(float, run(peer("forest"), FOREST, "validate", BTCV).stdout.split())
    print_table(["Leaving one of BTCV out", *ORGANS, "Mean", "Worst"], [["Random forest", *scores]])


def speed():
    """Whole processes on one thread, with reading and writing."""
    with tempfile.TemporaryDirectory() as scratch:
        model, trees, one = f"{scratch}/model", f"{scratch}/forest", ["--threads", 1]
        steps = {
            "Train on BTCV": (["train", BTCV, "-o", model], ["train", BTCV, trees]),
            "Predict IRCAD": (
                ["predict", IRCAD, "--model", model, "-o", f"{scratch}/out"],
                ["predict", IRCAD, trees, f"{scratch}/labels.nii.gz"],
            ),
        }
        rows = []
        for name, (own, other) in steps.items():
            ours, theirs = run(*PROBSEG, "texture", *own, *one), run(peer("forest"), FOREST, *other)
            rows.append([name, ours.cpu, round(ours.peak_mb), theirs.cpu, round(theirs.peak_mb), ours.cpu / theirs.cpu])
    print_table(["", "CPU s", "Peak MB", "Forest: CPU s", "Forest: peak MB", "Time ratio"], rows)


if __name__ == "__main__":
    tables = {each.__name__: each for each in (organs, fields, search, sarcoma, mr, forest, speed)}
    for table in sys.argv[1:] or tables:
        tables[table]()
