"""Small images, and DICOM objects built with pydicom alone."""

import numpy as np
import pydicom
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, RTStructureSetStorage, generate_uid
from scipy.spatial.transform import Rotation

from probseg import Grid, Image, LabelMap

NAMES = {1: "liver", 7: "rein gauche é", 300: "=tumour"}


def affine(seed=0, shear=0.0):
    rng = np.random.default_rng(seed)
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.random(rng=rng).as_matrix() * rng.uniform(0.5, 3, 3) * rng.choice([-1, 1], 3)
    matrix[:3, 2] += shear * matrix[:3, 1]
    matrix[:3, 3] = rng.uniform(-100, 100, 3)
    return matrix


def volume(dtype="i2", shape=(9, 8, 7), seed=0, shear=0.0):
    return Image(np.random.default_rng(seed).uniform(0, 120, shape).astype(dtype), Grid(shape, affine(seed, shear)))


def labels_on(grid, names=NAMES):
    return LabelMap(np.random.default_rng(1).choice([0, *names], grid.shape), grid, names)


def uid(*words):
    return generate_uid(entropy_srcs=list(map(str, words)))


def item(**fields):
    dataset = Dataset()
    dataset.update(fields)
    return dataset


def save(dataset, path, syntax=ExplicitVRLittleEndian):
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    path.parent.mkdir(parents=True, exist_ok=True)
    pydicom.dcmwrite(path, dataset, enforce_file_format=True)
    return path


def short(values):
    return [f"{value:.8g}" for value in values]


def write_series(folder, image=None, *, number=1, places=None, change=None, syntax=ExplicitVRLittleEndian, **fields):
    """Slices under shuffled names and instance numbers. `places` are in slices; `change(dataset, index)` edits one."""
    image = image or right_handed()
    lps = np.diag([-1, -1, 1, 1]) @ image.grid.affine
    order = np.random.default_rng(2).permutation(image.grid.shape[2])
    for index, place in enumerate(range(len(order)) if places is None else places):
        dataset = item(
            SOPClassUID=CTImageStorage,
            SOPInstanceUID=uid(folder.name, number, index, fields),
            StudyInstanceUID=uid("study"),
            SeriesInstanceUID=uid("series", number),
            FrameOfReferenceUID=uid("space", number),
            PatientName="Private^Person",
            Modality="CT",
            SeriesNumber=number,
            InstanceNumber=int(order[index]),
            ImagePositionPatient=short((lps @ (0, 0, place, 1))[:3]),
            ImageOrientationPatient=short((lps[:3, :2] / image.grid.spacing[:2]).T.ravel()),
            PixelSpacing=short(image.grid.spacing[1::-1]),
            SliceThickness=5,
            Columns=image.grid.shape[0],
            Rows=image.grid.shape[1],
            SamplesPerPixel=1,
            PhotometricInterpretation="MONOCHROME2",
            BitsAllocated=16,
            BitsStored=16,
            HighBit=15,
            PixelRepresentation=1,
            PixelData=image.data[..., index].astype("<i2" if syntax.is_little_endian else ">i2").tobytes("F"),
        )
        dataset.update(fields)
        if change:
            change(dataset, index)
        save(dataset, folder / f"{order[index]}-{dataset.SOPInstanceUID[-6:]}.dcm", syntax)
    return folder


def right_handed(**details):
    """A volume whose slices run along their normal, which is the order in which a series is read."""
    image = volume(**details)
    flip = np.diag([1, 1, np.sign(np.linalg.det(image.grid.affine)), 1])
    return Image(image.data, Grid(image.grid.shape, image.grid.affine @ flip))


def square(low, high, index):
    return [(low, low, index), (high, low, index), (high, high, index), (low, high, index)]


def write_structures(path, grid, structures, number=1):
    """`structures` gives each name its contours, as lists of voxel indices."""
    lps = np.diag([-1, -1, 1, 1]) @ grid.affine

    def contour(points):
        places = np.array(points) @ lps[:3, :3].T + lps[:3, 3]
        return item(
            ContourGeometricType="CLOSED_PLANAR" if len(points) > 1 else "POINT", ContourData=short(places.flat)
        )

    dataset = item(
        SOPClassUID=RTStructureSetStorage,
        SOPInstanceUID=uid("structures"),
        Modality="RTSTRUCT",
        StructureSetROISequence=[
            item(ROINumber=10 + index, ROIName=name, ReferencedFrameOfReferenceUID=uid("space", number))
            for index, name in enumerate(structures)
        ],
        ROIContourSequence=[
            item(ReferencedROINumber=10 + index, ContourSequence=list(map(contour, contours)))
            for index, contours in enumerate(structures.values())
        ][::-1],
        RTROIObservationsSequence=[],
    )
    return save(dataset, path)
