"""Start-up, and every command on a small and a large input: `python benchmarks/commands.py startup|commands`."""

import os
import sys
import tempfile
from pathlib import Path

from measure import DATA, PROBSEG, cpu_time, print_table, run

import probseg
from probseg import brain, phantoms, skin, texture
from probseg.io import write_image


def startup(scratch):
    def least(*command):
        return min(run(*command).cpu for _ in range(5))

    numpy = least(sys.executable, "-c", "import numpy")
    helps = {" ".join(words): least(*PROBSEG, *words) for words in (["--help"], ["brain", "segment", "--help"])}
    os.environ["NUMBA_CACHE_DIR"] = str(scratch / "cache")
    first, second = (run(*PROBSEG, "demo", "-o", scratch / name).cpu for name in ("first", "second"))
    del os.environ["NUMBA_CACHE_DIR"]
    rows = [[f"`probseg {words}`", cpu, f"{cpu / numpy:.1f}x `import numpy`"] for words, cpu in helps.items()]
    rows += [["The first `probseg demo`", first, f"{first - second:.0f} s of compiling"], ["The next", second, ""]]
    print_table(["", "CPU seconds", ""], rows)


def _scan_jobs(scratch, size, scan, truth, model):
    """By command: its words, and the function behind it."""
    liver, out = scratch / f"{size}_liver.nii.gz", scratch / size
    labels = probseg.load_labels(truth)
    write_image(probseg.LabelMap((labels.data == 1).astype("u1"), labels.grid), liver)
    maps = {"features": ["contrast", "joint_entropy"]}
    return {
        "info": ([scan], lambda: probseg.load(scan)),
        "convert": ([scan, "-o", f"{out}.nrrd"], None),
        "texture maps": (
            [scan, "-o", f"{out}.nii", "--features", *maps["features"]],
            lambda: texture.maps(scan, **maps),
        ),
        "texture features": ([scan, "--mask", liver, "-o", f"{out}.csv"], lambda: texture.features(scan, liver)),
        "texture predict": ([scan, "--model", model, "-o", out], lambda: texture.predict(scan, model)),
        "texture search": ([scan, "--mask", liver, "-o", f"{out}_search"], lambda: texture.search(scan, liver)),
        "fuse": ([out, out, "-o", f"{out}_fused"], lambda: probseg.fuse([out, out])),
        "evaluate": ([out, truth], lambda: probseg.evaluate(out, truth)),
    }


def _photograph_jobs(scratch, size, shape):
    photograph, strokes, out = scratch / f"{size}.jpg", scratch / f"{size}.png", scratch / f"{size}_skin"
    image, truth = phantoms.skin_phantom(7, shape=shape)
    seeds = 0 * truth.data
    seeds[::20, ::20] = 1 + truth.data[::20, ::20]
    write_image(image, photograph)
    write_image(probseg.LabelMap(seeds, truth.grid), strokes)
    return {
        "skin segment": ([photograph, "-o", out], lambda: skin.segment(photograph)),
        "walk": (
            [photograph, "--seeds", strokes, "-o", f"{out}_walk"],
            lambda: probseg.random_walker(photograph, strokes),
        ),
    }


def _brain_jobs(scratch, size, head):
    return {"brain segment": ([head, "-o", scratch / f"{size}_brain"], lambda: brain.segment(head))}


def commands(scratch):
    model, cases = scratch / "organs.model", DATA / "ct/btcv/cases.csv"
    scans = {"small": DATA / "ct/totalseg", "large": DATA / "ct/ircad"}
    inputs = {"`btcv`, four scans": {"texture train": ([cases, "-o", model], lambda: texture.train(cases))}}
    for size, folder in scans.items():
        image = folder / "image.nii.gz"
        inputs[f"CT, {probseg.load(image).data.size / 1e6:.0f} M voxels"] = _scan_jobs(
            scratch, size, image, folder / "labels.nii.gz", model
        )
    for size, name, title in (("small", "elderly1", "Head, 2 mm"), ("large", "colin27", "Head, 1 mm")):
        inputs[title] = _brain_jobs(scratch, size, DATA / "brain/head" / name / "image.nii.gz")
    for size, shape in (("small", (384, 512)), ("large", (3000, 4000))):
        inputs[f"Photograph, {shape[0] * shape[1] / 1e6:.2g} MP"] = _photograph_jobs(scratch, size, shape)
    rows, warm = [], set()
    with probseg.threads(1):
        for title, jobs in inputs.items():
            for command, (words, function) in jobs.items():
                if function and command not in warm:
                    function()
                    warm.add(command)
                cost = run(*PROBSEG, *command.split(), *words, *["--threads", 1] * (command not in ("info", "convert")))
                rows.append(
                    [f"`{command}`", title, cost.cpu, round(cost.peak_mb), cpu_time(function)[0] if function else ""]
                )
    print_table(["Command", "Input", "CPU seconds", "Peak MB", "Python"], sorted(rows, key=lambda row: row[0]))


if __name__ == "__main__":
    for section in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder:
            {"startup": startup, "commands": commands}[section](Path(folder))
