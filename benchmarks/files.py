"""Reading and writing, beside nibabel and SimpleITK (both are probseg's own dependencies).

Calls in Python run on one thread; commands run at their defaults.

python benchmarks/files.py python|command

The inputs are made in a temporary folder, from the BrainWeb and IRCAD scans.
"""

import sys
import tempfile
from pathlib import Path

import nibabel
import numpy as np
import pydicom
import SimpleITK
from measure import DATA, PROBSEG, cpu_time, print_table, run

import probseg
from probseg import io

SLICES = 300
COLUMNS = ["Job", "Peer", "probseg, CPU s", "Peer, CPU s", "Times as fast"]


def make_series(folder):
    """512 x 512 slices of a real scan, each under a real scanner's header."""
    scan = probseg.load(DATA / "ct/ircad/image.nii.gz").data
    dataset = pydicom.dcmread(DATA / "formats/dicom/tilt_no_extension/I80")
    dataset.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
    for name in "dicom", "jpeg":
        (folder / name).mkdir()
    for index in range(SLICES):
        dataset.ImagePositionPatient, dataset.InstanceNumber = [0, 0, index], index + 1
        dataset.SOPInstanceUID = pydicom.uid.generate_uid(entropy_srcs=[str(index)])
        dataset.PixelData = np.clip(scan[..., index % scan.shape[2]] + 1024, 0, 4095).astype("<u2").tobytes("F")
        dataset.save_as(folder / "dicom" / f"{index}.dcm")
        compress(folder / "dicom" / f"{index}.dcm", folder / "jpeg" / f"{index}.dcm")


def compress(source, target):
    import gdcm  # not at the top: imported before zlib, it corrupts that library

    reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
    reader.SetFileName(str(source))
    reader.Read()
    change.SetTransferSyntax(gdcm.TransferSyntax(gdcm.TransferSyntax.JPEGLosslessProcess14_1))
    change.SetInput(reader.GetImage())
    change.Change()
    writer.SetFileName(str(target))
    writer.SetFile(reader.GetFile())
    writer.SetImage(change.GetOutput())
    writer.Write()


def make_scans(folder):
    for name, path, dtype in ("brain", "brain/brainweb/subject18", "f4"), ("ct", "ct/ircad", "i2"):
        image = probseg.load(DATA / path / "image.nii.gz")
        for ending in ".nii", ".nii.gz":
            nibabel.Nifti1Image(image.data.astype(dtype), image.grid.affine).to_filename(folder / f"{name}{ending}")


def compared(job, peer, ours, theirs, repeats=5):
    (mine, found), (other, expected) = cpu_time(ours, repeats), cpu_time(theirs, repeats)
    np.testing.assert_array_equal(found, expected)
    return [job, peer, mine, other, other / mine]


def nifti_file(path, target):
    image = probseg.load(path)
    yield compared(
        f"Read `{path.name}`",
        "nibabel",
        lambda: probseg.load(path).data,
        lambda: np.asarray(nibabel.load(path, mmap=False).dataobj),
    )
    for order in "FC":
        ours = probseg.Image(np.asarray(image.data, order=order), image.grid)
        theirs = nibabel.Nifti1Image(ours.data, image.grid.affine)
        writers = (lambda ours=ours: io.write_image(ours, target), lambda theirs=theirs: theirs.to_filename(target))
        yield compared(
            f"Write `{path.name}`, {order} order", "nibabel", *writers, repeats=1 if path.suffix == ".gz" else 5
        )


def simpleitk_series(folder):
    return SimpleITK.GetArrayFromImage(
        SimpleITK.ReadImage(SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(folder))
    ).T


def whole_process(job, peer, path):
    """`probseg info` against a script that prints the same statistics. Child processes count."""
    read = {
        "nibabel": "import nibabel; a = numpy.asarray(nibabel.load(p).dataobj)",
        "SimpleITK": "import SimpleITK as s; i = s.ReadImage(s.ImageSeriesReader.GetGDCMSeriesFileNames(p)); "
        "a = s.GetArrayViewFromImage(i)",
    }[peer]
    script = f"import sys, numpy; p = sys.argv[1]; {read}; print(a.min(), a.max(), a.mean())"
    commands = (*PROBSEG, "info", path), (sys.executable, "-c", script, path)
    ours, theirs = (min((run(*command) for _ in range(3)), key=lambda cost: cost.cpu) for command in commands)
    return [job, peer, ours.cpu, theirs.cpu, theirs.cpu / ours.cpu, theirs.wall / ours.wall]


def in_python(folder):
    series = str(folder / "dicom")
    readers = (lambda: probseg.load(series).data, lambda: simpleitk_series(series))
    SimpleITK.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    with probseg.threads(1):
        rows = [row for path in sorted(folder.glob("*.nii*")) for row in nifti_file(path, folder / f"out-{path.name}")]
        rows.append(compared(f"Read {SLICES} DICOM slices", "SimpleITK", *readers))
    print_table(COLUMNS, rows)


def as_command(folder):
    rows = [
        whole_process("`brain.nii.gz`", "nibabel", folder / "brain.nii.gz"),
        whole_process("`ct.nii.gz`", "nibabel", folder / "ct.nii.gz"),
        whole_process(f"{SLICES} DICOM slices", "SimpleITK", folder / "dicom"),
        whole_process(f"{SLICES} lossless JPEG slices", "SimpleITK", folder / "jpeg"),
    ]
    print_table([*COLUMNS, "By the clock"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        make_scans(Path(scratch))
        make_series(Path(scratch))
        for section in sys.argv[1:] or ("python", "command"):
            {"python": in_python, "command": as_command}[section](Path(scratch))
