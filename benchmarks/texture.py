"""Texture maps and regions beside their peers, on a real CT: texture.py [peers] [grid] [scaling] [whole] [region]

probseg's maps are timed as the whole command, writing `.nii`. The peers are far slower, so each is timed on a small
part of the same box, already binned, and without its imports or any reading.
"""

import json
import sys
import tempfile
from contextlib import chdir
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
from environments import peer
from measure import DATA, PROBSEG, cpu_time, print_table, run

import probseg
from probseg.space import bounding_box

SCAN = DATA.resolve() / "ct" / "ircad"
PEERS_SCRIPT = Path(__file__).resolve().with_name("texture_peers.py")
RANGE = (-1024, 1024)
SOFT_TISSUE = (-160, 240)


@cache
def liver_box():
    """The scan and the liver's mask, both cut to the box round the liver, which has little air."""
    image = probseg.load(SCAN / "image.nii.gz")
    liver = probseg.load_labels(SCAN / "labels.nii.gz").data == 1
    box = bounding_box(liver)
    return probseg.Image(image.data[box], image.grid[box]), liver[box]


def middle(shape):
    image = liver_box()[0]
    box = tuple(
        slice((whole - part) // 2, (whole + part) // 2) for whole, part in zip(image.grid.shape, shape, strict=True)
    )
    return probseg.Image(image.data[box], image.grid[box])


def binned(values, levels, ends=RANGE, mask=None):
    return probseg.texture.Binning(*ends, levels).apply(values.T, None if mask is None else mask.T)


def time_peer(name, jobs):
    """The CPU seconds and a contrast for each job: grey levels (z, y, x), their number and a radius."""
    listed = []
    for number, (levels, count, radius) in enumerate(jobs):
        np.save(f"{number}.npy", levels)
        listed.append({"file": f"{number}.npy", "levels": count, "radius": radius})
    Path("jobs.json").write_text(json.dumps(listed))
    return json.loads(run(peer(name), PEERS_SCRIPT, name, "jobs.json").stdout.splitlines()[-1])


def command(source, *words, output="maps.nii", threads=1):
    """The cost of `probseg texture maps`."""
    with tempfile.TemporaryDirectory(dir=".") as folder:
        return run(*PROBSEG, "texture", "maps", source, "-o", Path(folder, output), "--threads", threads, *words)


def stored(image):
    """The image as a file, with the kernels compiled."""
    probseg.io.write_image(middle((8, 8, 8)), "part.nii")
    command("part.nii")
    probseg.io.write_image(image, "part.nii")
    return "part.nii"


def most_varied(shape):
    """The tile of the box that has the most grey levels."""
    image = liver_box()[0]
    corners = product(*(range(0, whole - part + 1, part) for whole, part in zip(image.grid.shape, shape, strict=True)))
    tiles = (tuple(map(slice, corner, np.add(corner, shape))) for corner in corners)
    box = max(tiles, key=lambda tile: np.unique(binned(image.data[tile], 32)).size)
    return probseg.Image(image.data[box], image.grid[box])


def peers():
    image = liver_box()[0]
    path, rows = stored(image), []
    itk = ("itk", "ITK, 8 features", "merged", middle((64, 64, 16)))
    flash = ("flash", "flash-radiomics, 23 features", "averaged", middle((64, 64, 16)))
    even = ("pyradiomics", "PyRadiomics, 23 features", "averaged", middle((16, 16, 7)))
    varied = (*even[:3], most_varied((16, 16, 7)))
    for ends, trials in [(RANGE, [itk, flash, varied, even]), (SOFT_TISSUE, [itk, flash, even])]:
        costs = {way: command(path, "--aggregate", way, "--range", *ends) for way in ("merged", "averaged")}
        for name, title, way, part in trials:
            levels = binned(part.data, 32, ends)
            ((seconds, contrast),) = time_peer(name, [(levels, 32, 2)])
            if name != "itk":  # whose matrix is not the standard one
                same = probseg.texture.maps(part, range=ends, aggregate=way, features="contrast").data
                np.testing.assert_allclose(same[tuple(length // 2 for length in part.grid.shape)], contrast, rtol=1e-5)
            theirs, ours = levels.size / seconds, image.data.size / costs[way].cpu
            rates = (f"{rate:,.0f}" for rate in (theirs, ours, ours / theirs))
            rows.append([title, way, "{} to {}".format(*ends), np.unique(levels).size, *rates])
    header = ["Peer", "Directions", "Range (HU)", "Levels in its part", "Its voxels/s", "probseg, 25 features", "Ratio"]
    print_table(header, rows)


def grid():
    image = middle((272, 280, 24))
    path, counts, radii = stored(image), (16, 32, 64, 256), (1, 2, 3, 5)
    jobs = [(binned(middle((24, 24, 16)).data, count), count, radius) for radius, count in product(radii, counts)]
    seconds = {name: [each[0] for each in time_peer(name, jobs)] for name in ("itk", "flash")}
    rows = []
    for number, (levels, count, radius) in enumerate(jobs):
        fastest = min(seconds, key=lambda name: seconds[name][number])
        theirs = levels.size / seconds[fastest][number]
        row = [radius, count, f"{theirs / 1000:,.1f} ({'ITK' if fastest == 'itk' else 'flash'})"]
        for way in ("merged", "averaged"):
            cost = command(path, "--aggregate", way, "--radius", radius, "--levels", count, "--range", *RANGE)
            row.append(f"{image.data.size / cost.cpu / 1000:,.0f} ({image.data.size / cost.cpu / theirs:.0f}x)")
        rows.append(row)
    print_table(["Radius", "Levels", "Fastest peer", "Merged", "Averaged"], rows)


def scaling():
    stored(middle((8, 8, 8)))
    rows = []
    for way, tries in (("merged", 2), ("averaged", 1)):  # the time that writing takes varies most
        costs = [[command(SCAN / "image.nii.gz", "--aggregate", way, threads=n) for n in (1, 2)] for _ in range(tries)]
        one, two = (min(each, key=lambda cost: cost.wall) for each in zip(*costs, strict=True))
        rows.append([way, one.wall, two.wall, one.wall / two.wall, round(two.peak_mb)])
    print_table(["Directions", "One thread, s", "Two threads, s", "Gain", "Peak MB"], rows)


def whole():
    stored(middle((8, 8, 8)))
    rows = []
    for words, output, count in [("--features contrast", "maps.nii", 1), ("", "maps.nii.gz", 2), ("", "maps.zarr", 2)]:
        cost = command(SCAN / "image.nii.gz", *words.split(), output=output, threads=count)
        rows.append([f"`{words}`" if words else "defaults", output, count, cost.wall, cost.cpu, round(cost.peak_mb)])
    print_table(["Options", "Output", "Threads", "Seconds", "CPU seconds", "Peak MB"], rows)


def region():
    image, liver = liver_box()
    rows = []
    for ends in (RANGE, SOFT_TISSUE):
        levels = binned(image.data, 32, ends, liver).astype(np.uint8)
        mask = (levels > 0).astype(np.uint8)
        theirs, contrast = min(time_peer("pictologics", [(levels, 32, 0)] * 5))

        def call(levels=levels, mask=mask):
            return probseg.texture.features(levels, mask, levels=32, range=(1, 33), aggregate="merged")

        with probseg.threads(1):
            ours, (row,) = cpu_time(call, repeats=6)
        np.testing.assert_allclose(row["contrast"], contrast)
        rows.append(["{} to {}".format(*ends), f"{row['voxels']:,}", 1000 * theirs, 1000 * ours, theirs / ours])
    print_table(["Range (HU)", "Voxels", "pictologics, ms", "probseg, ms", "Ratio"], rows)


if __name__ == "__main__":
    sections = {section.__name__: section for section in (peers, grid, scaling, whole, region)}
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for name in sys.argv[1:] or sections:
            sections[name]()
