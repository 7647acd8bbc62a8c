"""Reading and writing, beside nibabel and SimpleITK (both are probseg's own dependencies), on one thread.

python benchmarks/files.py FOLDER [nifti] [dicom] [jpeg] [process]

The inputs are made in FOLDER on the first run, from the BrainWeb and IRCAD scans.
"""

import sys
from pathlib import Path

import nibabel
import numpy as np
import pydicom
import SimpleITK
from measure import DATA, PROBSEG, cpu_time, print_table, run

import probseg
from probseg import io

SLICES = 300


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


def make_inputs(folder):
    folder.mkdir(parents=True)
    for name, path, dtype in ("brain", "brain/brainweb/subject18", "f4"), ("ct", "ct/ircad", "i2"):
        image = probseg.load(DATA / path / "image.nii.gz")
        for ending in ".nii", ".nii.gz":
            nibabel.Nifti1Image(image.data.astype(dtype), image.grid.affine).to_filename(folder / f"{name}{ending}")
    make_series(folder)


def compared(job, peer, ours, theirs, repeats=3):
    (mine, found), (other, expected) = cpu_time(ours, repeats), cpu_time(theirs, repeats)
    np.testing.assert_array_equal(found, expected)
    return [job, peer, mine, other, other / mine]


def nifti(folder):
    for path in sorted(folder.glob("[bc]*.nii*")):
        yield from nifti_file(path, folder / f"out-{path.name}")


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
            f"Write `{path.name}`, {order} order", "nibabel", *writers, repeats=1 if path.suffix == ".gz" else 3
        )


def simpleitk_series(folder):
    return SimpleITK.GetArrayFromImage(
        SimpleITK.ReadImage(SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(folder))
    ).T


def dicom(folder):
    series = str(folder / "dicom")
    job = f"Read {SLICES} DICOM slices"
    yield compared(job, "SimpleITK", lambda: probseg.load(series).data, lambda: simpleitk_series(series))


def whole_process(job, peer, path):
    """`probseg info` against a script that prints the same statistics. Child processes count."""
    read = {
        "nibabel": "import nibabel; a = numpy.asarray(nibabel.load(p).dataobj)",
        "SimpleITK": "import SimpleITK as s; i = s.ReadImage(s.ImageSeriesReader.GetGDCMSeriesFileNames(p)); "
        "a = s.GetArrayViewFromImage(i)",
    }[peer]
    script = f"import sys, numpy; p = sys.argv[1]; {read}; print(a.min(), a.max(), a.mean())"
    ours, theirs = run(*PROBSEG, "info", path), run(sys.executable, "-c", script, path)
    return [
        f"`probseg info`, {job} ({ours.peak_mb:.0f} MB against {theirs.peak_mb:.0f})",
        peer,
        ours.cpu,
        theirs.cpu,
        theirs.cpu / ours.cpu,
    ]


def jpeg(folder):
    yield whole_process(f"{SLICES} lossless JPEG slices", "SimpleITK", folder / "jpeg")


def process(folder):
    yield whole_process("`brain.nii.gz`", "nibabel", folder / "brain.nii.gz")
    yield whole_process("`ct.nii.gz`", "nibabel", folder / "ct.nii.gz")
    yield whole_process(f"{SLICES} DICOM slices", "SimpleITK", folder / "dicom")


if __name__ == "__main__":
    inputs, parts = Path(sys.argv[1]), {part.__name__: part for part in (nifti, dicom, jpeg, process)}
    if not inputs.exists():
        make_inputs(inputs)
    SimpleITK.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    with probseg.threads(1):
        rows = [row for name in sys.argv[2:] or parts for row in parts[name](inputs)]
    print_table(["Job", "Peer", "probseg, CPU s", "Peer, CPU s", "Times as fast"], rows)
