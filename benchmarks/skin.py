"""The tables of docs/skin.md: `python benchmarks/skin.py validation changes folds speed [--keep DIR]`."""

import argparse
import shutil
import tempfile
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from measure import DATA, PROBSEG, cpu_time, print_table, run
from sklearn.metrics import roc_auc_score

import probseg
from probseg import skin
from probseg.metrics.overlap import overlap
from probseg.skin.measure import measure
from probseg.skin.regions import filled, main_region, outlines
from probseg.skin.trust import LOW_CONFIDENCE
from probseg.space import Grid, bounding_box


@cache
def cases(split):
    return probseg.io.read_cases(DATA / "skin" / split / "cases.csv")


def pairs(listed):
    return [(probseg.load(case.image).data, probseg.load_labels(case.labels).data > 0) for case in listed]


def scored(photographs, model=None, **options):
    rows = []
    for rgb, truth in photographs:
        result = skin.segment(rgb, model, **options)
        rows.append(overlap(result.labels.data > 0, truth) | {"confidence": result.confidence})
    return rows


def column(rows, name="dice"):
    return np.array([row[name] for row in rows])


def otsu(rgb):
    blue = cv2.GaussianBlur(rgb[..., 2], (0, 0), 2)
    lit = rgb.max(axis=2) > 50
    level = cv2.threshold(blue[lit], 0, 255, cv2.THRESH_OTSU)[0]
    region = main_region(((blue <= level) & lit).astype(np.float32), 0.5)
    return filled(region, outlines(region))


def grabcut(rgb):
    rows, columns = rgb.shape[:2]
    box = (columns // 20, rows // 20, columns - columns // 10, rows - rows // 10)
    return cv2.grabCut(rgb, None, box, None, None, 5, cv2.GC_INIT_WITH_RECT)[0] % 2 == 1


def scribble(found, truth):
    """What a user would draw: one line inside the largest error, keeping clear of the true border."""
    depths = [
        cv2.distanceTransform(np.pad(wrong, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
        for wrong in (truth & ~found, found & ~truth)
    ]
    kind = int(depths[1].max() > depths[0].max())
    depth = depths[kind]
    y, x = np.nonzero(main_region(depth / depth.max(), 0.6))
    along = x if np.ptp(x) > np.ptp(y) else y
    line = cv2.line(
        np.zeros(truth.shape, np.uint8), *[(x[end], y[end]) for end in (along.argmin(), along.argmax())], 1, 3
    )
    return line * (depth > 0) * (kind + 1)


def print_walker(with_walker, without):
    """The walker's gain over cutting the same probability at one half."""
    gain = column(with_walker) - column(without)
    row = [f"{gain.mean():+.4f}", f"{gain.std() / np.sqrt(len(gain)):.4f}", (gain > 0).mean()]
    print_table(["Walker's gain in Dice", "Standard error", "Share of cases improved"], [row])


def print_confidence(rows):
    failed, confidence = column(rows, "thresholded_jaccard") == 0, column(rows, "confidence")
    low = confidence < LOW_CONFIDENCE
    row = [failed.sum(), roc_auc_score(failed, -confidence), low.sum(), (low & failed).sum()]
    print_table(["Failures (Jaccard under .65)", "AUC of confidence", "Flagged", "Failures flagged"], [row])


def print_kinds(photographs, rows):
    """The paper's five hard kinds, assigned by rules on the true mask: the worst fifth by each measure."""
    facts = [measure(rgb, truth, Grid.regular(truth.shape)) for rgb, truth in photographs]
    contrast, sharpness, spread = (
        np.array([fact.get(name, 0) for fact in facts]) for name in ("contrast", "border_sharpness", "colour_spread")
    )
    covered = np.array([thin_lines(rgb) for rgb, _ in photographs])
    kinds = {
        "Low contrast": contrast <= np.quantile(contrast, 0.2),
        "Fuzzy border": sharpness <= np.quantile(sharpness, 0.2),
        "Border leaves the frame": column(facts, "cut_by_frame"),
        "Hair or oil": covered >= np.quantile(covered, 0.8),
        "Many colours": spread >= np.quantile(spread, 0.8),
    }
    hard = np.any(list(kinds.values()), axis=0)
    kinds |= {"Any of those": hard, "Easy": ~hard, "Third of lowest contrast": contrast <= np.quantile(contrast, 1 / 3)}
    print_table(
        ["Kind", "Cases", "F-measure"], [[name, kind.sum(), column(rows)[kind].mean()] for name, kind in kinds.items()]
    )


def thin_lines(rgb):
    """The share of pixels on thin dark lines or bright specks, in red, where pigment shows least."""
    red, disc = np.ascontiguousarray(rgb[..., 0]), cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))
    return np.mean(np.maximum(*(cv2.morphologyEx(red, op, disc) for op in (cv2.MORPH_BLACKHAT, cv2.MORPH_TOPHAT))) > 35)


def validation(_):
    photographs = pairs(cases("validation"))
    methods = {
        "Network and walker (default)": scored(photographs),
        "Network, cut at one half": scored(photographs, walker=False),
        "LDA and walker": scored(photographs, classifier="lda"),
        "LDA, cut at one half": scored(photographs, classifier="lda", walker=False),
        "Otsu on blue, main region": [overlap(otsu(rgb), truth) for rgb, truth in photographs],
    }
    names = ("dice", "jaccard", "thresholded_jaccard")
    table = [[method, *(f"{column(rows, name).mean():.4f}" for name in names)] for method, rows in methods.items()]
    print_table(["Method", "Dice", "Jaccard", "ISIC score"], table)
    default = methods["Network and walker (default)"]
    print_walker(default, methods["Network, cut at one half"])
    print_kinds(photographs, default)
    print_confidence(default)
    failures = [pair for pair, row in zip(photographs, default, strict=True) if not row["thresholded_jaccard"]]
    history = []
    for rgb, truth in failures:
        seeds, found = np.zeros(truth.shape, np.uint8), [skin.segment(rgb).labels.data > 0]
        for _ in range(3):
            seeds = np.maximum(seeds, scribble(found[-1], truth))
            found.append(skin.segment(rgb, seeds=seeds).labels.data > 0)
        history.append([overlap(mask, truth)["dice"] for mask in found])
    print_table(["Failures' Dice", "One stroke", "Two", "Three"], [np.mean(history, axis=0)])


def times(rgb, light):
    return (rgb * np.asarray(light)).clip(0, 255).astype(np.uint8)


def vignetted(rgb, truth):
    y, x = (np.linspace(-1, 1, side) for side in truth.shape)
    return times(rgb, 1 - 0.3 * (x**2 + y[:, None] ** 2)[..., None]), truth


def on_white_paper(rgb, truth):
    return np.pad(rgb, ((30, 30), (40, 40), (0, 0)), constant_values=255), np.pad(truth, ((30, 30), (40, 40)))


def cut_on_one_side(rgb, truth):
    columns = bounding_box(truth)[1]
    window = np.s_[:, : columns.stop - (columns.stop - columns.start) // 4]
    return rgb[window], truth[window]


def cut_all_round(rgb, truth):
    trims = [(part, (part.stop - part.start) // 20) for part in bounding_box(truth)]
    window = tuple(slice(part.start + trim, part.stop - trim) for part, trim in trims)
    return cv2.resize(rgb[window], (256, 192)), cv2.resize(truth[window].view(np.uint8), (256, 192)) > 0


def close_up(rgb, truth):
    """As through a dermatoscope of higher power: the lesion nearly fills a round field with a dark rim."""
    window = bounding_box(truth, round(0.1 * np.sqrt(truth.sum())))
    rgb, truth = cv2.resize(rgb[window], (512, 384)), cv2.resize(truth[window].view(np.uint8), (512, 384)) > 0
    light = ((300 - np.hypot(*np.ogrid[-192:192, -256:256])) / 35).clip(0.03, 1)
    return times(rgb, light[..., None]), truth & (light > 0.5)


def plain_skin(photographs):
    """The wider strip beside each small lesion, with whatever clutter and freckles it holds."""
    for rgb, truth in photographs:
        columns = bounding_box(truth, 25)[1]
        strip = max(rgb[:, : columns.start], rgb[:, columns.stop :], key=np.size)
        if strip.shape[1] >= 170:
            yield strip[len(strip) // 5 : -len(strip) // 5]


def changes(_):
    photographs = pairs(cases("validation"))
    edits = {
        "None": lambda rgb, truth: (rgb, truth),
        "Warm cast (red x 1.15, blue x 0.8)": lambda rgb, truth: (times(rgb, (1.15, 1, 0.8)), truth),
        "Cool cast (red x 0.8, blue x 1.2)": lambda rgb, truth: (times(rgb, (0.8, 1, 1.2)), truth),
        "Darkened to brown (x 0.6, 0.48, 0.4)": lambda rgb, truth: (times(rgb, (0.6, 0.48, 0.4)), truth),
        "Vignette (corners x 0.4)": vignetted,
        "White margin": on_white_paper,
        "Cropped through the right quarter of the lesion": cut_on_one_side,
        "Through its top quarter": lambda rgb, truth: cut_on_one_side(np.rot90(rgb, -1), np.rot90(truth, -1)),
        "Cropped inside the lesion's box": cut_all_round,
    }
    table = [[name, column(scored([edit(*pair) for pair in photographs])).mean()] for name, edit in edits.items()]
    print_table(["Change", "Dice"], table)
    flags = [[flag.code for flag in skin.segment(strip).flags] for strip in plain_skin(photographs)]
    counts = [sum(code in raised for raised in flags) for code in ("no_lesion", "low_confidence")]
    print_table(
        ["Strips of skin beside a lesion", "No lesion found", "Outlined, with low confidence"], [[len(flags), *counts]]
    )


def folds(arguments):
    listed, parts = cases("train"), []
    for fold in range(5):
        path = arguments.keep / f"fold{fold}.model"
        if not path.exists():
            skin.train([case for index, case in enumerate(listed) if index % 5 != fold]).save(path)
        parts.append((pairs(listed[fold::5]), skin.load_model(path)))
    rows = [row for part in parts for row in scored(*part)]
    table = [["As they are", column(rows).mean(), column(rows, "jaccard").mean()]]
    for name, edit in (("Cropped through a quarter of the lesion", cut_on_one_side), ("Close up, dark rim", close_up)):
        edited = [row for photographs, model in parts for row in scored([edit(*pair) for pair in photographs], model)]
        table.append([name, column(edited).mean(), column(edited, "jaccard").mean()])
    print_table(["Five folds", "Dice", "Jaccard"], table)
    print_walker(rows, [row for part in parts for row in scored(*part, walker=False)])
    print_kinds([pair for photographs, _ in parts for pair in photographs], rows)
    print_confidence(rows)


def speed(arguments):
    table = []
    for name, files in (
        ("512 pixels", [case.image for case in cases("validation")[::15]]),
        (
            "6 megapixels",
            [max((case.image for case in cases("full-size")), key=lambda path: probseg.load(path).data.size)],
        ),
    ):
        skin.segment(files[0])
        alone = np.mean([cpu_time(lambda file=file: skin.segment(file), 3)[0] for file in files])
        costs = []
        for copies in (1, 11):
            folder = Path(tempfile.mkdtemp(dir=arguments.keep))
            (folder / "in").mkdir()
            for copy in range(copies):
                shutil.copy(files[copy % len(files)], folder / "in" / f"{copy}.jpg")
            costs.append(run(*PROBSEG, "skin", "segment", folder / "in", "-o", folder / "out", "--threads", 1))
        small = name == "512 pixels"
        peer = (
            np.mean([cpu_time(lambda file=file: grabcut(probseg.load(file).data))[0] for file in files])
            if small
            else ""
        )
        table.append([name, alone, (costs[1].cpu - costs[0].cpu) / 10, costs[0].cpu, round(costs[1].peak_mb), peer])
    print_table(
        ["Photograph", "Python, s", "Each in a folder, s", "Command for one, s", "Peak MB", "GrabCut, s"], table
    )


if __name__ == "__main__":
    PARTS = {part.__name__: part for part in (validation, changes, folds, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--keep", type=Path, help="a folder that keeps the folds' models between runs")
    given = parser.parse_args()
    cv2.setNumThreads(1)
    with probseg.threads(1), tempfile.TemporaryDirectory() as scratch:
        given.keep = given.keep or Path(scratch)
        for part in given.parts:
            PARTS[part](given)
