"""The tables of docs/atlas.md: `python benchmarks/atlas.py [registration] [speed] [extraction] [protocol]`."""

import argparse
import sys
from functools import partial

import numpy as np
import SimpleITK as sitk
from measure import DATA, cpu_time, print_table, run
from scipy import ndimage

import probseg
from probseg import brain, io
from probseg.atlas import Search, register
from probseg.brain.priors import tissue_priors
from probseg.io.icbm152 import icbm152_file
from probseg.metrics import dice
from probseg.space.resample import grid_at, resample

HEADS = sorted((DATA / "brain/head").iterdir())
IBSR = io.read_cases(DATA / "brain/ibsr/cases.csv")


def floats(image):
    return sitk.Cast(io.to_simpleitk(image), sitk.sitkFloat32)


def simpleitk_affine(fixed, moving):
    """Mutual information and gradient descent, shrunk by 8 and then 4, from the centres of mass. Not tuned."""
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsMattesMutualInformation(50)
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentage(0.2, 1)
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsGradientDescent(1.0, 100, 1e-6, 10)
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetShrinkFactorsPerLevel([8, 4])
    method.SetSmoothingSigmasPerLevel([4, 2])
    moments = sitk.CenteredTransformInitializerFilter.MOMENTS
    method.SetInitialTransform(sitk.CenteredTransformInitializer(fixed, moving, sitk.AffineTransform(3), moments))
    return method.Execute(fixed, moving)


def registration():
    """ICBM152's T1 to three stripped scans: the time, and the Dice of its brain and its WM with each scan's."""
    t1, white = (probseg.load(icbm152_file(kind)) for kind in ("t1", "wm"))
    warp, rows = Search(warp_spacings=(4.0, 2.0)), {}
    register(t1, t1, Search((16.0,), (16.0,)))
    for case in IBSR[::4]:
        image = probseg.load(case.image)
        truth, fixed, moving = io.load_labels(case.labels, image).data, floats(image), floats(t1)
        seconds, transform = cpu_time(partial(simpleitk_affine, fixed, moving))
        moved = [sitk.GetArrayFromImage(sitk.Resample(each, fixed, transform)).T for each in (moving, floats(white))]
        results = {"SimpleITK, affine": (seconds, moved)}
        for name, search in (("probseg, affine", Search()), ("probseg, deformable to 2 mm", warp)):
            seconds, found = cpu_time(partial(register, image, t1, search))
            results[name] = seconds, [resample(each, image.grid, found.transform).data for each in (t1, white)]
        for name, (seconds, (whole, wm)) in results.items():
            scores = dice(whole > 30, image.data > 0), dice(wm > white.data.max() / 2, truth == 2)
            rows.setdefault(name, []).append((seconds, *scores))
    print_table(
        ["Method", "CPU s", "Brain Dice", "WM Dice"], [[name, *np.mean(each, 0)] for name, each in rows.items()]
    )


def speed():
    path = HEADS[0] / "image.nii.gz"
    head = probseg.load(path)
    mask, grid = brain.brain_mask(head).mask, grid_at(head.grid, 0.9)
    matrix = np.linalg.inv(head.grid.affine) @ grid.affine
    jobs = {
        "`resample` to 0.9 mm": partial(resample, head, grid),
        "The same by SciPy": partial(ndimage.affine_transform, head.data, matrix, 0, grid.shape, np.float32, 1),
        "`tissue_priors`": partial(tissue_priors, head, mask),
        "`brain_mask`": partial(brain.brain_mask, head),
    }
    rows = [[name, cpu_time(job, 2)[0], ""] for name, job in jobs.items()]
    script = "import sys, probseg\nwith probseg.threads(1): probseg.brain.brain_mask(sys.argv[1])"
    cost = run(sys.executable, "-c", script, path)
    print_table(["Job", "CPU s", "Peak MB"], [*rows, ["`brain_mask`, whole process", cost.cpu, cost.peak_mb]])


def extraction():
    rows = []
    for folder in HEADS:
        image = probseg.load(folder / "image.nii.gz")
        truth, labels = io.load_mask(folder / "mask.nii.gz", image), brain.segment(image).labels.data
        found, distance = labels > 0, ndimage.distance_transform_edt(~truth, image.grid.spacing)
        beyond = (found & (distance > 5)).sum() * image.grid.voxel_size / 1000
        rows.append(
            [
                folder.name,
                dice(found & (truth | (labels != 3)), truth),
                dice(found, truth),
                beyond,
                distance[found].max(),
            ]
        )
    print_table(["Head", "Dice, not counting CSF outside", "Plain Dice", "mL over 5 mm outside", "Furthest, mm"], rows)


def protocol():
    """Two folds: every other scan trains the atlas for the rest."""
    scores = {"ICBM152": [], "Learned": []}
    for fold in (0, 1):
        learned = brain.build_atlas(IBSR[fold::2])
        for case in IBSR[1 - fold :: 2]:
            truth = io.load_labels(case.labels).data
            for name, atlas in (("ICBM152", None), ("Learned", learned)):
                labels = brain.segment(case.image, case.mask, atlas=atlas).labels.data
                scores[name].append([dice(labels == value, truth == value) for value in (1, 2, 3)])
    rows = [[name, *np.mean(each, 0), np.mean(each), np.mean(each, 1).min()] for name, each in scores.items()]
    print_table(["Atlas", "GM", "WM", "CSF", "Mean", "Worst scan's mean"], rows)


if __name__ == "__main__":
    tables = {table.__name__: table for table in (registration, speed, extraction, protocol)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(tables))
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    with probseg.threads(1):
        for name in parser.parse_args().tables:
            tables[name]()
