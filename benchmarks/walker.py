"""The random walker against scikit-image's, on the same linear systems and one core.

    python benchmarks/walker.py PEER_PYTHON CACHE [TABLE or PROBLEM ...]

PEER_PYTHON has scikit-image and pyamg. CACHE is a folder for the problems, their exact solutions and the peer's
figures, which take many minutes; delete a problem's `.json` files to time the peer again. The tables are `speed`,
`growth`, `second` and `correct`; naming problems gives those rows of `speed`.
"""

import json
import sys
from functools import cache, partial
from pathlib import Path

import numpy as np
from measure import DATA, cpu_time, print_table, run
from PIL import Image
from scipy import ndimage

import probseg

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.walker.exact import exact_walk

BETA = 130
DIRECT = {2: 3_200_000, 3: 40_000}
"""The most voxels that are solved directly, by number of axes."""

# Source, size, seeds, and the divisor of the intensities. At one beta, undivided values give a far higher contrast.
SPEED = [
    "photo-64-sparse-255",
    "photo-64-dense-255",
    "photo-256-sparse-255",
    "photo-256-dense-255",
    "photo-1024-sparse-255",
    "photo-1024-sparse-1",
    "photo-1024-dense-255",
    "photo-2048-dense-1",
    "ct-32-sparse-1",
    "ct-32-dense-1000",
    "ct-128-sparse-1000",
    "ct-128-sparse-1",
    "ct-128-dense-1000",
    "ct-128-dense-1",
]
GROWTH = [f"photo-{size}-sparse-255" for size in (512, 1024, 2048, 4000)] + [
    f"ct-{size}-sparse-1000" for size in (64, 128, 256)
]

# Each side runs in a process of its own, warms up on a corner, and reports its time and the memory that it added.
TIMED = """
import json, resource, sys, time, warnings
import numpy as np
warnings.simplefilter("ignore")
stored, mode = np.load(sys.argv[1]), sys.argv[2]
data, seeds = stored["data"], stored["seeds"]
if mode == "probseg":
    import probseg
    def walk(data, seeds):
        with probseg.threads(1):
            return probseg.random_walker(data, seeds, (5 * data.std() / {beta}) ** 0.5).probabilities.data[..., 0]
else:
    from skimage.segmentation import random_walker
    walk = lambda data, seeds: random_walker(data, seeds, {beta}, mode, return_full_prob=True)[0]
small = np.zeros((64, 64), seeds.dtype)
small[0], small[-1] = 1, 2
walk(np.indices(small.shape).sum(axis=0) / 999, small)
before, times = resource.getrusage(resource.RUSAGE_SELF), []
while sum(times) < 0.5:
    found, start = None, time.process_time()
    found = walk(data, seeds)
    times.append(time.process_time() - start)
after = resource.getrusage(resource.RUSAGE_SELF)
added, user = (after.ru_maxrss - before.ru_maxrss) / 1024, (after.ru_utime - before.ru_utime) / len(times)
error = float(np.abs(found - stored["exact"]).max()) if "exact" in stored else None
print(json.dumps(dict(cpu=min(times), user=user, added=added, error=error)))
"""


@cache
def source(kind):
    """A real image, the mask of its lesion or liver, and its spacing."""
    if kind == "photo":
        image, mask = (min((DATA / "skin/full-size" / part).iterdir()) for part in ("images", "masks"))
        return np.asarray(Image.open(image)), np.asarray(Image.open(mask)) > 0, None
    scan = probseg.load(DATA / "ct/ircad/image.nii.gz")
    return scan.data, probseg.load_labels(DATA / "ct/ircad/labels.nii.gz").data == 1, scan.grid.spacing


def picture(kind, size):
    """The photograph resized to a width, or a cube of the scan at the liver's edge, mirrored where the scan ends."""
    image, mask, _ = source(kind)
    if kind == "photo":
        shape = (size, size * 3 // 4 if size > 64 else size)
        resized = (np.asarray(Image.fromarray(part).resize(shape)) for part in (image, mask))
        return tuple(resized)
    middle = np.array(ndimage.center_of_mass(mask), int)
    middle[0] = np.flatnonzero(mask[:, middle[1], middle[2]])[0]
    starts = np.clip(middle - size // 2, 0, np.maximum(np.subtract(mask.shape, size), 0))
    cubes = (part[tuple(map(slice, starts, starts + size))] for part in (image, mask))
    return tuple(np.pad(cube, [(0, size - length) for length in cube.shape], "symmetric") for cube in cubes)


def seeds_for(mask, density):
    """Seeds on the voxels that lie deepest on each side of the border: 4% of them, or two thirds."""
    seeds = np.zeros(mask.shape, np.int8)
    for value, side in ((1, mask), (2, ~mask)):
        depth = ndimage.distance_transform_cdt(side, "taxicab")
        seeds[depth >= np.quantile(depth[side], 0.96 if density == "sparse" else 1 / 3)] = value
    return seeds


def problem(folder, name):
    """The file of a problem. Beyond the reach of a direct solve, the reference is ours at a tolerance of 1e-6."""
    path = folder / f"{name}.npz"
    if not path.exists():
        kind, size, density, divisor = name.split("-")
        image, mask = picture(kind, int(size))
        data, seeds = (image.mean(axis=-1) if kind == "photo" else image) / int(divisor), seeds_for(mask, density)
        sigma, exact = (5 * data.std() / BETA) ** 0.5, {}
        if name in SPEED and data.size <= DIRECT[data.ndim]:
            exact["exact"] = exact_walk(data, seeds, sigma)[..., 0]
        elif name in SPEED:
            exact["exact"] = probseg.random_walker(data, seeds, sigma, tolerance=1e-6).probabilities.data[..., 0]
        np.savez(path, data=data, seeds=seeds, **exact)
    return path


def timed(python, path, mode):
    kept = path.with_suffix(f".{mode}.json")
    if mode == "probseg" or not kept.exists():
        cost = run(python, "-c", TIMED.format(beta=BETA), path, mode)
        kept.write_text(json.dumps(json.loads(cost.stdout) | {"peak": cost.peak_mb}))
    return json.loads(kept.read_text())


def speed(peer, folder, names=SPEED):
    rows = []
    for name in names:
        path = problem(folder, name)
        size = np.load(path)["seeds"].size
        ours = timed(sys.executable, path, "probseg")
        theirs = {mode: timed(peer, path, mode) for mode in ("cg_j", "cg_mg", *(["bf"] if size < 60_000 else []))}
        cells = [f"{side['cpu']:.3g} ({side['error']:.1g})" for side in (ours, *theirs.values())]
        least = {key: min(side[key] for side in theirs.values()) for key in ("cpu", "added", "peak")}
        ratios = [theirs["cg_j"]["cpu"] / ours["cpu"], least["cpu"] / ours["cpu"]]
        memory = [f"{ours[key]:.0f} / {least[key]:.0f}" if size > 500_000 else "" for key in ("added", "peak")]
        rows.append([name, *[*cells, ""][:4], *ratios, *memory])
    header = ["Problem", "probseg", "`cg_j`", "`cg_mg`", "`bf`", "x default", "x fastest", "Added MB", "Peak MB"]
    print_table(header, rows)


def growth(_peer, folder):
    rows = []
    for name in GROWTH:
        path = problem(folder, name)
        size, ours = np.load(path)["seeds"].size, timed(sys.executable, path, "probseg")
        rows.append([name, size / 1e6, ours["cpu"], ours["user"] / size * 1e6, round(ours["added"] * 2**20 / size)])
    print_table(["Problem", "Million voxels", "CPU s", "User µs a voxel", "Bytes a voxel"], rows)


def second(_peer, _folder):
    """A 5 x 5 seed is added to a photograph's, where the first walk agrees with it and where it does not."""
    image, mask = picture("photo", 1024)
    seeds, rows = seeds_for(mask, "sparse"), []
    walk = partial(probseg.random_walker, image, channel_axis=-1)
    first = walk(seeds)
    row, column = np.unravel_index(np.where(seeds == 0, first.probabilities.data[..., 1], 0).argmax(), mask.shape)
    for case, value in (("agrees", 2), ("disagrees", 1)):
        more = seeds.copy()
        more[row : row + 5, column : column + 5] = value
        times = [cpu_time(partial(walk, more, start=start), 3)[0] for start in (None, first)]
        rows.append([case, *times, cpu_time(partial(probseg.walker.correct, first, more * (more != seeds)), 3)[0]])
    print_table(["The new seed", "From scratch, CPU s", "`start=`", "`correct`"], rows)


def correct(_peer, _folder):
    """One straight stroke on a result with two classes for the photograph and five for the scan."""
    rows = []
    for (image, mask, spacing), classes in (((*picture("photo", 1024), None), 2), (source("ct"), 5)):
        loaded = probseg.load(image, spacing=spacing, channel_axis=-1 if spacing is None else None)
        names = {value: str(value) for value in range(classes)} | {0: "background"}
        maps = np.stack([mask == value for value in names], axis=-1).astype(np.float32)
        labels = probseg.LabelMap(mask.astype(np.uint8), loaded.grid, names)
        result = probseg.Segmentation(labels, probseg.Image(maps, loaded.grid, tuple(names.values())), loaded)
        for length in (20, 100, 400):
            strokes, (row, column, *rest) = np.zeros(mask.shape, np.int8), np.array(mask.shape) // 2
            strokes[(slice(row, row + 3), slice(column - length // 2, column + length // 2), *rest)] = -1
            rows.append([loaded.grid, length, cpu_time(partial(probseg.walker.correct, result, strokes), 2)[0]])
    print_table(["Image", "Stroke, voxels", "CPU s"], rows)


if __name__ == "__main__":
    peer_python, cache_folder, *wanted = sys.argv[1:]
    Path(cache_folder).mkdir(parents=True, exist_ok=True)
    tables = {table.__name__: table for table in (speed, growth, second, correct)}
    with probseg.threads(1):
        if problems := [name for name in wanted if name not in tables]:
            speed(peer_python, Path(cache_folder), problems)
        for name in tables:
            if name in wanted or not wanted:
                tables[name](peer_python, Path(cache_folder))
