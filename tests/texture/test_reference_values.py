"""Published values: the IBSI manual's, and the baselines that PyRadiomics stores."""

import csv

import numpy as np
import pytest
import SimpleITK

import probseg
from probseg import texture
from probseg.texture.names import CATALOGUE

AGGREGATION_CODES = {
    "2D, averaged": "BTW3",
    "2D, slice-merged": "SUJT",
    "2.5D, direction-merged": "JJUI",
    "2.5D, merged": "ZW7Z",
    "3D, averaged": "ITBB",
    "3D, merged": "IAZD",
}
CONFIGURATIONS = {
    "A": {"resegment": (-500, 400), "bin_width": 25},
    "B": {"resample": (2, 2, 0), "resegment": (-500, 400), "levels": 32},
    "C": {"resample": 2, "resegment": (-1000, 400), "bin_width": 25},
    "D": {"resample": 2, "outliers": 3, "levels": 32},
    "E": {"resample": 2, "interpolation": "cubic", "resegment": (-1000, 400), "outliers": 3, "levels": 32},
}


def beside_reference(data, phantom, name, **options):
    """Each reference row of the data set `name`, with our value for it."""
    folder = data / "ibsi" / phantom
    rows = texture.features(folder / "image.nii.gz", folder / "mask.nii.gz", naming="codes", **options)
    ours = {(row["aggregation_code"], key[-4:]): value for row in rows for key, value in row.items()}
    with (data / "ibsi" / "glcm_reference_values.csv").open() as file:
        references = [row for row in csv.DictReader(file) if row["data"] == name]
    return [(row, ours[AGGREGATION_CODES[row["aggregation"]], row["ibsi_id"]]) for row in references]


def test_the_digital_phantom_to_three_digits(data):
    pairs = beside_reference(data, "digital_phantom", "dig. phantom", bin_width=1)
    assert len(pairs) == 150
    assert [(row, value) for row, value in pairs if float(f"{value:.3g}") != float(row["value"])] == []


@pytest.mark.parametrize("name", CONFIGURATIONS)
def test_the_ct_phantom_within_its_tolerances(data, name):
    pairs = beside_reference(data, "ct_phantom", f"config. {name}", **CONFIGURATIONS[name])
    assert len(pairs) == (100 if name in "AB" else 50)
    wrong = [
        (row["feature"], row["value"], row["tolerance"], value)
        for row, value in pairs
        if abs(value - float(row["value"])) > float(row["tolerance"])
    ]
    assert wrong == []


def normalised(image, mask):
    return SimpleITK.Normalize(image) * 100, mask


def resampled(image, mask):
    """PyRadiomics' own grid, which keeps the image's corner, with its B-spline and its cast to the stored type."""
    steps = 2 / np.array(image.GetSpacing())
    # It starts five voxels before the mask. That matters, since rounding decides which of two slices is nearest.
    first = np.maximum(
        np.floor((np.argwhere(SimpleITK.GetArrayFromImage(mask)).min(axis=0)[::-1] - 0.5) / steps - 5), 0
    )
    grid = SimpleITK.Image(np.ceil(image.GetSize() / steps - first).astype(int).tolist(), SimpleITK.sitkUInt8)
    grid.SetSpacing((2, 2, 2))
    grid.SetDirection(image.GetDirection())
    grid.SetOrigin(image.TransformContinuousIndexToPhysicalPoint(((steps - 1) / 2 + first * steps).tolist()))
    pairs = ((image, SimpleITK.sitkBSpline), (mask, SimpleITK.sitkNearestNeighbor))
    return [SimpleITK.Resample(source, grid, interpolator=interpolator) for source, interpolator in pairs]


def flattened(image, mask):
    return image * 0, mask


BASELINES = {
    "": (None, {}),
    "_2d": (None, {"aggregate": "2.5d_direction_merged", "slice_axis": 2}),
    "_FBN": (None, {"bin_width": None, "levels": 64}),
    "_combined": (None, {"aggregate": "merged"}),
    "_resegmentation": (None, {"outliers": 3}),
    "_normalization": (normalised, {"bin_width": 5}),
    "_resampling": (resampled, {}),
    "_flatRegion": (flattened, {}),
}


@pytest.mark.parametrize("setting", BASELINES)
@pytest.mark.parametrize("case", ["brain1", "breast1"])
def test_pyradiomics_baselines(data, case, setting):
    folder = data / "pyradiomics"
    with (folder / "baseline_glcm.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["featureName"].startswith("original_glcm")]
    expected = {row["featureName"]: float(row[case + setting]) for row in rows}
    prepare, changes = BASELINES[setting]
    sources = folder / f"{case}_image.nrrd", folder / f"{case}_label.nrrd"
    image, mask = prepare(*map(SimpleITK.ReadImage, sources)) if prepare else sources
    options = {"aggregate": "averaged", "bin_width": 25, "binning": "pyradiomics", "naming": "pyradiomics"} | changes
    (row,) = texture.features(probseg.load(image), mask, features=list(expected), **options)
    assert len(expected) == len(CATALOGUE) - 2  # it leaves out two that equal others
    assert {name: row[name] for name in expected} == pytest.approx(expected, rel=1e-6, abs=1e-7)
