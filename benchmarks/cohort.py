"""Cohorts and scoring: `python benchmarks/cohort.py workers|photographs|scoring`."""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import DATA, PROBSEG, cpu_time, print_table, run

PHOTOGRAPHS = 2000
# Two separate runs differ by more than the overhead, so the cases' own time is taken inside the same run.
TIMED_INSIDE = """
import sys, time
from probseg import skin
from probseg.cli import main
from probseg.cohort import task
own = []
def timed(function):
    def call(*arguments, **options):
        start = time.perf_counter()
        value = function(*arguments, **options)
        own.append(time.perf_counter() - start)
        return value
    return call
skin.segment, task.store = timed(skin.segment), timed(task.store)
assert main(sys.argv[1:]) == 0
print(sum(own))
"""


def workers(scratch):
    subprocess.run([sys.executable, DATA.parent / "tools/degrade.py", scratch / "brainweb"], check=True)
    command = [*PROBSEG, "brain", "segment", scratch / "brainweb/cases.csv", "--threads", 1, "-o"]
    run(*command, scratch / "warm", "--part", 1, 15)
    ways = {"no cluster": [], "`--jobs 1`": ["--jobs", 1], "`--jobs 2`": ["--jobs", 2]}
    times = {way: run(*command, scratch / str(index), *flags).wall for index, (way, flags) in enumerate(ways.items())}
    rows = [[way, wall, f"{times['`--jobs 1`'] / wall:.2f}x"] for way, wall in times.items()]
    print_table(["Fifteen BrainWeb volumes, one thread each", "Seconds", "Speed against one worker"], rows)


def _seconds_to_open(page):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-quic"]).new_page()
        start = time.perf_counter()
        tab.goto(page.as_uri())
        tab.screenshot()
        return time.perf_counter() - start


def photographs(scratch):
    originals = sorted((DATA / "skin/train/images").iterdir())
    for count in (PHOTOGRAPHS // 10, PHOTOGRAPHS):
        (scratch / str(count)).mkdir()
        for index in range(count):
            shutil.copy(originals[index % len(originals)], scratch / f"{count}/{index}.jpg")

    def segment(source, out):
        return run(sys.executable, "-c", TIMED_INSIDE, "skin", "segment", source, "-o", scratch / out, "--threads", 1)

    few, many = scratch / str(PHOTOGRAPHS // 10), scratch / str(PHOTOGRAPHS)
    segment(originals[0], "warm")
    small, first, again = segment(few, "few"), segment(many, "many"), segment(many, "many")
    overhead = first.wall / float(first.stdout.split()[-1]) - 1
    rows = [
        [f"{PHOTOGRAPHS // 10} photographs", small.wall, round(small.peak_mb), ""],
        [f"{PHOTOGRAPHS:,}", first.wall, round(first.peak_mb), f"{overhead:.1%} beyond segmenting and writing"],
        ["The same again, unchanged", again.wall, round(again.peak_mb), f"{again.wall / first.wall:.1%} of the first"],
        ["Opening their page in Chromium", _seconds_to_open(scratch / "many/report.html"), "", ""],
    ]
    print_table(["`skin segment`, one thread", "Seconds", "Peak MB", ""], rows)


def scoring(_):
    import numpy as np
    from medpy.metric import binary

    import probseg
    from probseg.metrics import score

    cases = {
        "Grey matter, 1 mm": ("brain/brainweb/clean/labels.nii.gz", 1),
        "Liver, 512 x 512 x 119": ("ct/ircad/labels.nii.gz", 1),
        "Lesion, 6 megapixels": ("skin/full-size/masks/ISIC_0001769_segmentation.png", 255),
    }
    rows = []
    for title, (path, value) in cases.items():
        labels = probseg.load_labels(DATA / path)
        truth, spacing = labels.data == value, labels.grid.spacing
        found = np.roll(truth, (3, 2), (0, 1))
        pair = [probseg.LabelMap(mask.astype("u1"), labels.grid) for mask in (found, truth)]
        ours, (row,) = cpu_time(lambda pair=pair: score(*pair), 2)
        theirs, expected = cpu_time(
            lambda both=(found, truth), step=spacing: (binary.hd95(*both, step), binary.assd(*both, step))
        )
        measured = [row[f"{name}_{labels.grid.unit}"] for name in ("hd95", "surface_distance")]
        rows.append(
            [title, ours, theirs, f"{theirs / ours:.0f}x", f"{np.abs(np.subtract(measured, expected)).max():.0e}"]
        )
    print_table(
        ["Against a shifted copy", "All scores, CPU s", "MedPy's HD95 and ASSD", "Ratio", "Largest difference"], rows
    )


if __name__ == "__main__":
    for section in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder:
            {"workers": workers, "photographs": photographs, "scoring": scoring}[section](Path(folder))
