"""The random walker against scikit-image's, on the same linear systems and one core.

    python benchmarks/walker.py [small | photographs | scans | growth | second | correct]...

The first three time both sides in turn; the others time only probseg.
"""

import json
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
from environments import peer
from measure import DATA, cpu_time, print_table, run
from PIL import Image
from scipy import ndimage

import probseg

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.walker.exact import exact_walk

BETA = 130
DIRECT = {2: 800_000, 3: 40_000}
"""The most voxels that are solved directly, by number of axes."""

# Source, size, seeds, and the divisor of the intensities. At one beta, undivided values give a far higher contrast.
SPEED = {
    "small": [
        *(f"photo-{size}-{density}-255" for size in (64, 256) for density in ("sparse", "dense")),
        "ct-32-sparse-1",
        "ct-32-dense-1000",
    ],
    "photographs": ["photo-1024-sparse-255", "photo-1024-sparse-1", "photo-1024-dense-255"],
    "scans": ["ct-128-sparse-1000", "ct-128-dense-1000", "ct-128-dense-1"],
}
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


def write_problem(path, name, reference):
    """Returns its size. Beyond the reach of a direct solve, the reference is ours at a tolerance of 1e-6."""
    kind, size, density, divisor = name.split("-")
    image, mask = picture(kind, int(size))
    data, seeds = (image.mean(axis=-1) if kind == "photo" else image) / int(divisor), seeds_for(mask, density)
    sigma, exact = (5 * data.std() / BETA) ** 0.5, {}
    if reference and data.size <= DIRECT[data.ndim]:
        exact["exact"] = exact_walk(data, seeds, sigma)[..., 0]
    elif reference:
        exact["exact"] = probseg.random_walker(data, seeds, sigma, tolerance=1e-6).probabilities.data[..., 0]
    np.savez(path, data=data, seeds=seeds, **exact)
    return seeds.size


def timed(path, mode):
    cost = run(sys.executable if mode == "probseg" else peer("skimage"), "-c", TIMED.format(beta=BETA), path, mode)
    return json.loads(cost.stdout) | {"peak": cost.peak_mb}


def speed(names, path):
    rows = []
    for name in names:
        size = write_problem(path, name, reference=True)
        ours = timed(path, "probseg")
        theirs = {mode: timed(path, mode) for mode in ("cg_j", "cg_mg", *(["bf"] if size < 60_000 else []))}
        row = {"Problem": name, "probseg": "{cpu:.3g} ({error:.1g})".format(**ours)}
        row |= {f"`{mode}`": "{cpu:.3g} ({error:.1g})".format(**side) for mode, side in theirs.items()}
        least = {key: min(side[key] for side in theirs.values()) for key in ("cpu", "added", "peak")}
        row |= {"x default": theirs["cg_j"]["cpu"] / ours["cpu"], "x fastest": least["cpu"] / ours["cpu"]}
        if size > 500_000:
            row |= {f"{key.title()} MB": f"{ours[key]:.0f} / {least[key]:.0f}" for key in ("added", "peak")}
        rows.append(row)
    print_table(rows[0], [row.values() for row in rows])


def growth(path):
    rows = []
    for name in GROWTH:
        size = write_problem(path, name, reference=False)
        ours = timed(path, "probseg")
        rows.append([name, size / 1e6, ours["cpu"], ours["user"] / size * 1e6, round(ours["added"] * 2**20 / size)])
    print_table(["Problem", "Million voxels", "CPU s", "User µs a voxel", "Bytes a voxel"], rows)


def second():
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


def correct():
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
    with tempfile.TemporaryDirectory() as folder, probseg.threads(1):
        scratch = Path(folder) / "problem.npz"
        tables = {name: partial(speed, names, scratch) for name, names in SPEED.items()}
        tables |= {"growth": partial(growth, scratch), "second": second, "correct": correct}
        for wanted in sys.argv[1:] or tables:
            tables[wanted]()
