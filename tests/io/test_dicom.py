import shutil

import numpy as np
import pydicom
import pytest
import SimpleITK
from pydicom import uid as syntaxes

import probseg
from probseg import InputError, ProbsegWarning, io
from probseg.io.dicom.frames import frames_of, series_of
from probseg.io.dicom.skim import skim
from tests.io.samples import item, right_handed, save, short, uid, write_series
from tests.io.test_contract import assert_same


@pytest.mark.parametrize(
    "syntax",
    [syntaxes.ImplicitVRLittleEndian, syntaxes.ExplicitVRBigEndian, syntaxes.DeflatedExplicitVRLittleEndian],
    ids=lambda syntax: syntax.keyword,
)
@pytest.mark.parametrize("shear", [0, 0.3])
def test_shuffled_and_tilted_slices_are_placed_by_position(tmp_path, syntax, shear):
    image = right_handed(shear=shear)
    assert_same(probseg.load(write_series(tmp_path, image, syntax=syntax)), image)


@pytest.mark.parametrize("seed", range(3))
def test_simpleitk_agrees(tmp_path, seed):
    folder = write_series(tmp_path, right_handed(seed=seed), RescaleSlope=1, RescaleIntercept=-1024)
    theirs = SimpleITK.ReadImage(SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))
    assert_same(probseg.load(folder), probseg.load(theirs))
    assert probseg.load(folder).data.dtype == np.int16


@pytest.mark.parametrize("syntax", [syntaxes.RLELossless, syntaxes.JPEGLSLossless], ids=lambda syntax: syntax.keyword)
def test_compressed_slices_are_decoded(tmp_path, syntax):
    image = right_handed(shape=(40, 32, 18))
    image.data[...] -= 60
    tmp_path /= "série 一"
    for path in write_series(tmp_path, image).iterdir():
        dataset = pydicom.dcmread(path)
        dataset.compress(syntax)
        dataset.save_as(path)
    with probseg.threads(2):
        assert_same(probseg.load(tmp_path), image)


def test_each_slice_has_its_own_rescaling(tmp_path):
    folder = write_series(
        tmp_path, change=lambda each, index: each.update({"RescaleSlope": 1 + index / 4}), RescaleIntercept=-3
    )
    np.testing.assert_array_equal(probseg.load(folder).data, right_handed().data * (1 + np.arange(7) / 4) - 3)


@pytest.mark.parametrize(
    ("stored", "fields", "expected"),
    [
        (0x0FFF, {"BitsStored": 12}, -1),
        (0x7005, {"BitsStored": 12, "PixelRepresentation": 0}, 5),
        (-1, {"PixelRepresentation": 0, "RescaleIntercept": -1024}, 64511),
        (-32000, {"RescaleIntercept": -1024}, -33024),
        (1, {"ModalityLUTSequence": [item(LUTDescriptor=[2, 0, 16], LUTData=b"\5\0\x09\0")]}, 9),
    ],
)
def test_stored_bits_signs_and_tables(tmp_path, stored, fields, expected):
    image = right_handed()
    image.data[...] = stored
    folder = write_series(tmp_path, image, syntax=syntaxes.ImplicitVRLittleEndian, **fields)
    assert (probseg.load(folder).data == expected).all()


@pytest.mark.parametrize(
    ("places", "cause"),
    [
        ([0, 1, 2, 4, 5, 6, 7], "a missing slice"),
        ([0, 1, 2, 3.3, 4.6, 5.9, 7.2], "uneven slice spacing"),
        ([0, 1, 2, 2, 3, 4, 5], "two slices at one position"),
    ],
)
def test_a_broken_stack_is_refused_with_the_cause(tmp_path, places, cause):
    with pytest.raises(InputError, match=cause):
        probseg.load(write_series(tmp_path, places=places))


def test_uneven_slices_are_interpolated_on_request(tmp_path):
    image, places = right_handed(shear=0.2), np.array([0, 1, 2, 3, 4.5, 6, 7])
    image.data[...] = 10 * places
    with pytest.warns(ProbsegWarning, match="interpolated"):
        found = probseg.load(write_series(tmp_path, image, places=places), resample_slices=True)
    np.testing.assert_allclose(found.grid.affine, image.grid.affine, atol=1e-4)
    np.testing.assert_allclose(found.data[3, 3], 10 * np.arange(8), atol=1e-3)


def test_rounded_positions_are_even_enough(tmp_path):
    image = probseg.load(np.zeros((4, 4, 40), "i2"), spacing=(1, 1, 0.625))
    folder = write_series(tmp_path, image, places=(np.arange(40) * 0.625).round(1) / 0.625)
    assert probseg.load(folder).grid.spacing[2] == pytest.approx(0.625, abs=0.002)


def test_series_in_subfolders_are_listed_and_chosen(tmp_path):
    write_series(tmp_path / "a", number=2, SeriesDescription="Arterial")
    write_series(tmp_path / "b" / "c", right_handed(seed=1), number=10, SeriesDescription="Portal")
    (tmp_path / "notes.txt").write_text("not an image")
    with pytest.raises(InputError, match=r"2 series: 2 \(7 slices\); 10 \(7 slices.*--series") as refusal:
        probseg.load(tmp_path)
    assert "Private" not in str(refusal.value)
    assert refusal.value.__notes__ == ["2 (Arterial, 7 slices); 10 (Portal, 7 slices)"]
    for series in 10, "portal", uid("series", 10):
        assert_same(probseg.load(tmp_path, series=series), right_handed(seed=1))
    with pytest.raises(InputError, match="none of them '3'"):
        probseg.load(tmp_path, series=3)


def test_a_fault_in_another_series_does_not_matter(tmp_path):
    write_series(write_series(tmp_path), number=2, BitsAllocated=3)
    assert_same(probseg.load(tmp_path, series=1), right_handed())
    with pytest.raises(InputError, match="unknown way"):
        probseg.load(tmp_path, series=2)


def test_echoes_are_volumes_to_choose_from(tmp_path):
    for echo in 1, 2:
        write_series(tmp_path, right_handed(), EchoNumbers=echo, RescaleIntercept=1000 * echo, AcquisitionNumber=echo)
    with pytest.raises(InputError, match=r"2 volumes \(0: echo 1, 1: echo 2\).*--volume"):
        probseg.load(tmp_path)
    np.testing.assert_array_equal(probseg.load(tmp_path, volume=1).data, right_handed().data + 2000)


def test_a_localizer_inside_a_series_is_left_out(tmp_path):
    write_series(tmp_path, right_handed(shape=(5, 5, 1), seed=4), ImageType=["DERIVED", "SECONDARY", "LOCALIZER"])
    with pytest.warns(ProbsegWarning, match="localizer"):
        assert_same(probseg.load(write_series(tmp_path)), right_handed())


@pytest.mark.parametrize("kept", [0, 140, 400, 700, -2])
def test_a_cut_end_slice_is_not_silently_dropped(tmp_path, kept):
    last = max(write_series(tmp_path).iterdir(), key=lambda path: pydicom.dcmread(path).ImagePositionPatient[2])
    last.write_bytes(last.read_bytes()[:kept])
    with pytest.raises(InputError, match=last.name):
        probseg.load(tmp_path)


def test_files_without_extension_or_preamble_are_found(tmp_path):
    for index, path in enumerate(write_series(tmp_path / "named").iterdir()):
        (tmp_path / f"IM{index}").write_bytes(path.read_bytes()[132 * (index % 2) :])
    shutil.rmtree(tmp_path / "named")
    assert io.is_dicom_folder(tmp_path)
    assert_same(probseg.load(tmp_path), right_handed())


def write_enhanced(path, image):
    slices = [pydicom.dcmread(each) for each in sorted(write_series(path.parent / "slices", image).iterdir())]
    dataset = pydicom.dcmread(slices[0].filename)
    dataset.SOPClassUID, dataset.NumberOfFrames = syntaxes.EnhancedCTImageStorage, len(slices)
    dataset.PixelData = b"".join(each.PixelData for each in slices)
    dataset.SharedFunctionalGroupsSequence = [
        item(
            PlaneOrientationSequence=[item(ImageOrientationPatient=dataset.ImageOrientationPatient)],
            PixelMeasuresSequence=[item(PixelSpacing=dataset.PixelSpacing, SliceThickness=5)],
        )
    ]
    dataset.PerFrameFunctionalGroupsSequence = [
        item(PlanePositionSequence=[item(ImagePositionPatient=short(each.ImagePositionPatient))]) for each in slices
    ]
    del dataset.ImagePositionPatient, dataset.ImageOrientationPatient, dataset.PixelSpacing
    return save(dataset, path)


def test_enhanced_frames_are_placed_by_position(tmp_path):
    assert_same(probseg.load(write_enhanced(tmp_path / "a.dcm", right_handed())), right_handed())


@pytest.mark.parametrize("syntax", [None, syntaxes.RLELossless, syntaxes.JPEGLSLossless])
def test_a_colour_picture_is_a_photograph(tmp_path, syntax):
    data = np.arange(6 * 8 * 3, dtype="u1").reshape(6, 8, 3)
    dataset = item(SOPClassUID=syntaxes.VLPhotographicImageStorage, SOPInstanceUID=uid("photograph"))
    dataset.set_pixel_data(data, "RGB", 8)
    if syntax:
        dataset.compress(syntax)
    dataset.save_as(tmp_path / "a.dcm", enforce_file_format=True)
    found = probseg.load(tmp_path / "a.dcm")
    np.testing.assert_array_equal(found.data, data)
    assert (found.channels, found.grid.unit) == (("R", "G", "B"), "px")


def test_skimming_finds_what_pydicom_finds(data, tmp_path):
    nested = item(Rows=3, ImagePositionPatient=[9, 9, 9], ReferencedImageSequence=[item(Rows=4)])
    nested.is_undefined_length_sequence_item = True

    def nest(dataset, _):
        dataset.IconImageSequence = dataset.ReferencedImageSequence = [nested]
        dataset["ReferencedImageSequence"].is_undefined_length = True

    for number, syntax in enumerate([syntaxes.ImplicitVRLittleEndian, syntaxes.ExplicitVRLittleEndian]):
        write_series(tmp_path, number=number, syntax=syntax, change=nest, EchoNumbers=2, TemporalPositionIdentifier=3)
    for path in [*tmp_path.iterdir(), *(data / "formats" / "dicom").glob("*/*")]:
        if path.parent.name != "truncated_slice":
            whole = pydicom.dcmread(path, defer_size=1024)
            assert frames_of(path, skim(path)) == frames_of(path, whole)
            assert series_of(skim(path)) == series_of(whole)


def test_slices_named_like_analyze_files_are_dicom(tmp_path):
    for path in list(write_series(tmp_path).iterdir()):
        path = path.rename(path.with_suffix(".IMG"))
    assert_same(probseg.load(tmp_path), right_handed())
    assert probseg.load(path).grid.shape == (9, 8, 1)
