"""The jobs of `commands.py`. A family writes its input in the current folder, at size 0 (small), 1 (large) or 2.

Size 2 is ten times size 1. Each job is measured as it is yielded, so the code after it may read what its command wrote.
"""

import shutil
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import baselines
import brain_peers
import ct_forest
import cv2
import numpy as np
from atlas import floats, simpleitk_affine
from baselines import read
from measure import DATA

import probseg
from probseg import brain, cohort, io, skin, texture
from probseg.io.icbm152 import icbm152_file
from probseg.space.resample import grid_at, resample

FINER = 10 ** (-1 / 3)


class Job(NamedTuple):
    """A public function's call, the baseline's title and call, and the command that does the same, if there is one."""

    call: partial | None
    against: str
    baseline: Callable
    command: str = ""


def resampled(source, target, steps):
    """A copy on voxels `steps` times as long. It is read as labels unless its name says `image`."""
    is_image = "image" in source.name
    value = probseg.load(source) if is_image else probseg.load_labels(source)
    moved = resample(value, grid_at(value.grid, np.multiply(value.grid.spacing, steps)), fill=None)
    io.write_image(replace(moved, data=moved.data.round().astype("i2")) if is_image else moved, target)
    return Path(target)


def case_table(source, count, steps=None):
    """The first `count` cases in a data folder, perhaps resampled. Too few are gone through again."""
    rows = []
    for index, case in enumerate(islice(cycle(io.read_cases(DATA / source)), count)):
        files = {part: path for part in ("image", "labels", "mask") if (path := getattr(case, part))}
        if steps:
            files = {part: resampled(path, f"{index}_{part}.nii.gz", steps) for part, path in files.items()}
        rows.append({"id": index, **files})
    io.write_table(rows, "cases.csv")
    for names in (DATA / source).glob("labels.tsv"):
        shutil.copyfile(names, names.name)
    return Path("cases.csv")


def ct(size):
    steps = ([3, 3, 3], [1, 1, 3], [1, 1, 0.3])[size]
    scan = resampled(DATA / "ct/ircad/image.nii.gz", "ct.nii.gz", steps)
    labels = probseg.load_labels(resampled(DATA / "ct/ircad/labels.nii.gz", "labels.nii.gz", steps))
    liver = Path("liver.nii.gz")
    io.write_image(probseg.LabelMap((labels.data == 1).view("u1"), labels.grid, {1: "liver"}), liver)
    yield from files(scan, liver)
    yield from textures(scan, liver)
    yield from organs(scan, liver, size)


def files(scan, labels):
    image, copy = probseg.load(scan), "copy.nii.gz"
    yield Job(None, "nibabel", partial(baselines.statistics, scan), f"info {scan}")
    yield Job(
        partial(io.convert, scan, "ct.nrrd"),
        "nibabel",
        lambda: baselines.write([read(scan)], copy),
        f"convert {scan} -o ct.nrrd",
    )
    yield Job(partial(io.load, scan), "nibabel", partial(read, scan))
    yield Job(partial(io.load_labels, labels, image), "nibabel", partial(read, labels))
    yield Job(partial(io.write_image, image, copy), "nibabel", partial(baselines.write, [image.data], copy))
    for convert in (io.to_nibabel, io.to_simpleitk):
        yield Job(partial(convert, image), "a copy of the array", partial(image.data.copy, "K"))


def textures(scan, liver):
    two, variance = ["contrast", "joint_entropy"], ("SciPy's local variance", partial(baselines.local_variance, scan))
    yield Job(partial(texture.maps, scan, features=two), *variance)
    command = f"texture maps {scan} -o maps.nii --features {' '.join(two)}"
    yield Job(partial(texture.write_maps, scan, "maps.nii", features=two), *variance, command)
    yield Job(partial(texture.search, scan, liver), *variance, f"texture search {scan} --mask {liver} -o search")
    matrices = "scikit-image's 2-D matrices", partial(baselines.slice_matrices, scan, liver)
    yield Job(partial(texture.features, scan, liver), *matrices, f"texture features {scan} --mask {liver} -o t.csv")


def organs(scan, liver, size):
    model, result = Path("../organs.model"), Path("organs")
    if not model.exists():
        texture.train(DATA / "ct/btcv/cases.csv").save(model)
    if size == 1:
        ct_forest.train(case_table("ct/btcv", 1), "forest")
    forest = "a random forest", partial(ct_forest.predict, scan, "forest", "forest.nii.gz")
    yield Job(partial(texture.predict, scan, model), *forest, f"texture predict {scan} --model {model} -o {result}")
    maps, labels = sorted(result.glob("*_probseg.nii.gz")), result / "ct_dseg.nii.gz"
    product = "nibabel and a product", partial(baselines.product, maps)
    stored_product = "nibabel and a product", lambda: baselines.write(baselines.product(maps), "copy.nii.gz")
    yield Job(partial(probseg.fuse, [result, result]), *product, f"fuse {result} {result} -o fused")
    yield Job(partial(cohort.fuse_cases, [result, result], "fused", threads=1, overwrite=True), *stored_product)
    medpy = "MedPy's Dice and HD95", partial(baselines.dice_and_distance, labels, liver)
    yield Job(partial(probseg.evaluate, result, liver), *medpy, f"evaluate {result} {liver}")
    yield Job(partial(io.load_result, result), "nibabel", lambda: [*map(read, [*maps, labels])])
    found = replace(io.load_result(result), image=probseg.load(scan))
    arrays = [found.labels.data, *np.moveaxis(found.probabilities.data, -1, 0)]
    write = "nibabel", partial(baselines.write, arrays, "copy.nii.gz")
    yield Job(partial(probseg.save, found, "saved", overwrite=True), *write)
    stroke = np.zeros_like(found.labels.data)
    stroke[tuple(slice(length // 2, length // 2 + 3) for length in stroke.shape)] = 1
    yield Job(partial(probseg.correct, found, stroke), "a copy of the arrays", lambda: [*map(np.copy, arrays)])


def head(size):
    step, folder = (2, 1, FINER)[size], DATA / "brain/head/colin27"
    scan = resampled(folder / "image.nii.gz", "head.nii.gz", step)
    mask = resampled(folder / "mask.nii.gz", "mask.nii.gz", step)
    mixture = "N4 and a mixture, given a mask", partial(brain_peers.mixture, str(scan), str(mask), "peer.nii.gz")
    yield Job(partial(brain.segment, scan), *mixture, f"brain segment {scan} -o tissues")
    yield Job(partial(brain.brain_mask, scan), "SciPy's morphology", partial(baselines.largest_bright_piece, scan))


def photograph(size):
    folder, width = DATA / "skin/full-size", (512, 1632, 5160)[size]
    photo, seeds, shape = Path("photo.jpg"), Path("seeds.png"), (width, width * 3 // 4)
    cv2.imwrite(str(photo), cv2.resize(cv2.imread(str(folder / "images/ISIC_0001769.jpg")), shape))
    lesion = cv2.resize(read(folder / "masks/ISIC_0001769_segmentation.png"), shape) > 127
    dots = np.zeros(lesion.shape, "u1")
    dots[::20, ::20] = 1 + lesion[::20, ::20]
    cv2.imwrite(str(seeds), dots)
    otsu = "OpenCV's threshold", partial(baselines.otsu, photo)
    yield Job(partial(skin.segment, photo), *otsu, f"skin segment {photo} -o lesion")
    flood = "scikit-image's watershed", partial(baselines.flood, photo, seeds)
    yield Job(partial(probseg.random_walker, photo, seeds), *flood, f"walk {photo} --seeds {seeds} -o walk")


def ct_cases(size):
    table, model = case_table("ct/btcv", (1, 2, 20)[size]), Path("organs.model")
    cases = io.read_cases(table)
    forest = "a random forest", partial(ct_forest.train, table, "forest")
    yield Job(partial(texture.train, table), *forest, f"texture train {table} -o {model}")
    yield Job(partial(texture.load_model, model), "unzipping it", partial(baselines.unzip, model))
    loop = "a loop over `texture.features`", lambda: [texture.features(case.image, case.labels) for case in cases]
    yield Job(partial(cohort.texture_table, table, "texture.csv"), *loop)


def ct_validation(size):
    table = case_table("ct/btcv", 2, ([2, 2, 1], None, [0.5, 0.5, 0.4])[size])
    forest = "a random forest", partial(ct_forest.validate, table)
    yield Job(partial(probseg.validate, table), *forest, f"texture validate {table} -o validation")


def brain_cases(size):
    table = case_table("brain/ibsr", 2, (2, None, FINER)[size])
    template = probseg.load(icbm152_file("t1"))

    def register():
        for case in io.read_cases(table):
            simpleitk_affine(floats(probseg.load(case.image)), floats(template))

    call = partial(brain.build_atlas, table) if size == 1 else None  # the longest job, so mostly by its command
    yield Job(call, "SimpleITK's affine", register, f"brain atlas {table} -o atlas")
    yield Job(partial(brain.load_atlas, "atlas"), "unzipping it", partial(baselines.unzip, "atlas/atlas.zip"))


def photographs(size):
    table, model = case_table("skin/validation", (4, 10, 100)[size]), Path("skin.model")
    cases = io.read_cases(table)
    lda = "scikit-learn's LDA of colours", partial(baselines.discriminant, cases)
    yield Job(partial(skin.train, table, steps=5), *lda, f"skin train {table} --steps 5 -o {model}")
    yield Job(partial(skin.load_model, model), "unzipping it", partial(baselines.unzip, model))
    loop = "a loop over `skin.segment`", lambda: [skin.segment(case.image) for case in cases]
    yield Job(partial(probseg.run, "skin segment", table, "lesions", threads=1, overwrite=True), *loop)


def tables(size):
    table = case_table("ct/btcv", (20, 2000, 20000)[size])
    rows = io.read_table(table)
    yield Job(partial(io.read_table, table), "`csv`", partial(baselines.read_rows, table))
    yield Job(partial(io.read_cases, table), "`csv`, and finding the files", partial(baselines.find_files, table))
    yield Job(partial(io.write_table, rows, "copy.csv"), "`csv`", partial(baselines.write_rows, rows, Path("peer.csv")))


FAMILIES = {
    family.__name__: family
    for family in (ct, head, photograph, ct_cases, ct_validation, brain_cases, photographs, tables)
}
