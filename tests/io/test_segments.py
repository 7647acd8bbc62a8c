"""DICOM SEG, RTSTRUCT and Slicer's segments."""

import highdicom
import nrrd
import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st

import probseg
from probseg import InputError, LabelMap, ProbsegWarning, io
from probseg.cli import main
from probseg.io.dicom.rtstruct import fill
from tests.io.samples import NAMES, item, labels_on, right_handed, square, uid, write_series, write_structures
from tests.io.test_dicom import write_enhanced


@pytest.fixture
def image(tmp_path):
    return probseg.load(write_series(tmp_path / "series"))


def test_highdicom_finds_each_frame_on_its_source_slice(tmp_path, image):
    labels = labels_on(image.grid)
    io.write_image(labels, tmp_path / "seg.dcm")
    theirs = highdicom.seg.segread(tmp_path / "seg.dcm")
    assert [segment.SegmentLabel for segment in theirs.SegmentSequence] == list(NAMES.values())
    for path in (tmp_path / "series").iterdir():
        source = pydicom.dcmread(path)
        index = np.linalg.solve(image.grid.affine, [*np.multiply(source.ImagePositionPatient, (-1, -1, 1)), 1])[2]
        frame = theirs.get_pixels_by_source_instance([source.SOPInstanceUID], combine_segments=True)[0]
        np.testing.assert_array_equal(np.array([0, *NAMES])[frame].T, labels.data[..., round(index)])


@pytest.mark.parametrize("used", [[1, 3, 5], [4], []])
@pytest.mark.parametrize("source", ["series", "tilted", "enhanced", "rounded"])
def test_a_seg_with_empty_slices_returns_to_its_source(tmp_path, source, used):
    if source == "enhanced":
        path = write_enhanced(tmp_path / "a.dcm", right_handed())
    else:
        places = np.arange(7) + (source == "rounded") * np.array([0, 0.03, 0, -0.03, 0.03, 0, 0])
        path = write_series(tmp_path / "a", right_handed(shear=0.3 * (source == "tilted")), places=places)
    image = probseg.load(path)
    data = labels_on(image.grid).data * np.isin(np.arange(7), used)
    io.write_image(LabelMap(data, image.grid, NAMES), tmp_path / "seg.dcm")
    np.testing.assert_array_equal(probseg.load_labels(tmp_path / "seg.dcm", image).data, data)


def test_a_seg_refers_to_the_frames_of_an_enhanced_source(tmp_path):
    image = probseg.load(write_enhanced(tmp_path / "a.dcm", right_handed()))
    io.write_image(labels_on(image.grid), tmp_path / "seg.dcm")
    sources = pydicom.dcmread(tmp_path / "a.dcm").PerFrameFunctionalGroupsSequence
    for frame in pydicom.dcmread(tmp_path / "seg.dcm").PerFrameFunctionalGroupsSequence:
        number = frame.DerivationImageSequence[0].SourceImageSequence[0].ReferencedFrameNumber
        assert frame.PlanePositionSequence == sources[number - 1].PlanePositionSequence


@pytest.mark.parametrize("kind", ["FRACTIONAL", "LABELMAP"])
def test_other_kinds_of_seg_are_read(tmp_path, image, kind):
    from probseg.io.dicom.seg_writer import _description, _source

    data = labels_on(image.grid, {1: "a", 2: "b"}).data.astype("u1")
    stored = data.T if kind == "LABELMAP" else np.stack([0.2 + 0.6 * (value == data.T) for value in (1, 2)], -1)
    sources = [_source(path) for path, _ in image.grid.header.slices]
    described = [_description(1, 1, "a"), _description(2, 2, "b")]
    details = highdicom.UID(), 2, highdicom.UID(), 1, "maker", "model", "1", "1"
    highdicom.seg.Segmentation(sources, stored, kind, described, *details).save_as(tmp_path / "seg.dcm")
    with probseg.errors.collect_warnings() as warnings:
        np.testing.assert_array_equal(probseg.load_labels(tmp_path / "seg.dcm", image).data, data)
    assert bool(warnings) == (kind == "FRACTIONAL")


def test_a_seg_needs_a_source_series(tmp_path):
    with pytest.raises(InputError, match="source series"):
        io.write_image(labels_on(right_handed().grid), tmp_path / "seg.dcm")


def test_labels_of_another_scan_are_refused_though_they_would_fit(tmp_path, image):
    other = probseg.load(write_series(tmp_path / "other", number=2))
    io.write_image(labels_on(image.grid), tmp_path / "seg.dcm")
    write_structures(tmp_path / "rt.dcm", image.grid, {"a": [square(0.5, 3.5, 1)]})
    for name in "seg.dcm", "rt.dcm":
        with pytest.raises(InputError, match="another scan"):
            probseg.load_labels(tmp_path / name, other)


@pytest.fixture
def structures(tmp_path, image):
    contours = {
        "Body": [square(-0.5, 7.5, index) for index in range(7)],
        "marker": [[(1, 1, 1)]],
        "Ring": [square(0.5, 6.5, 2), square(2.5, 4.5, 2)],
        "Dot": [square(2.5, 3.5, 2)],
    }
    return write_structures(tmp_path / "series" / "rt.dcm", image.grid, contours)


def test_a_contour_within_another_is_a_hole(image, structures):
    expected = np.zeros(image.grid.shape, bool)
    expected[1:7, 1:7, 2], expected[3:5, 3:5, 2] = True, False
    np.testing.assert_array_equal(io.load_mask(structures, image, segment="ring"), expected)
    turned = probseg.space.canonical(probseg.load(structures.parent))
    found = probseg.load_labels(structures, turned, segment="ring")
    np.testing.assert_array_equal(probseg.space.align(found, image.grid).data != 0, expected)


def test_structures_are_chosen_by_option_or_by_class_name(image, structures):
    with pytest.raises(InputError, match=r"overlapping.*--segment.*'Body', 'Ring', 'Dot'"):
        probseg.load_labels(structures, image)
    with pytest.raises(InputError, match="no segment 'lung'"):
        probseg.load_labels(structures, image, segment="lung")
    found = probseg.load_labels(structures, image, names={1: "dot", 5: "ring"})
    assert np.bincount(found.data.ravel())[1:].tolist() == [1, 0, 0, 0, 32]
    with pytest.warns(ProbsegWarning, match="no segment 'rng'"):
        probseg.load_labels(structures, image, names={1: "dot", 5: "rng"})


@pytest.mark.parametrize("index", [2.5, 9])
def test_a_contour_off_the_slices_is_refused(tmp_path, image, index):
    with pytest.raises(InputError, match="mm from the nearest slice"):
        probseg.load_labels(write_structures(tmp_path / "rt.dcm", image.grid, {"a": [square(1, 3, index)]}), image)


def test_outlines_traced_through_pixel_centres_give_back_their_mask():
    import cv2

    radius = np.hypot(*np.indices((30, 34)) - 14.3)
    mask = (radius < 12) & (radius > 5)
    outlines = cv2.findContours(mask.astype("u1"), cv2.RETR_TREE, cv2.CHAIN_APPROX_SIMPLE)[0]
    np.testing.assert_array_equal(fill([each[:, 0, ::-1] + 1e-4 for each in outlines], mask.shape), mask)


def slow_fill(outlines, shape):
    mask = np.zeros(shape, bool)
    for x, y in np.ndindex(shape):
        for outline in outlines:
            for (x0, y0), (x1, y1) in zip(outline, np.roll(outline, 1, 0), strict=True):
                mask[x, y] ^= (y0 > y) != (y1 > y) and x < x0 + (y - y0) * (x1 - x0) / (y1 - y0)
    return mask


@given(st.integers(0, 10**6))
def test_fill_is_the_even_odd_rule(seed):
    rng = np.random.default_rng(seed)
    outlines = [rng.uniform(-3, 13, (rng.integers(3, 8), 2)) for _ in range(2)]
    np.testing.assert_array_equal(fill(outlines, (9, 11)), slow_fill(outlines, (9, 11)))


@pytest.mark.parametrize("old", [False, True], ids=["shared layers", "a layer each"])
def test_slicer_layers_merge_unless_they_overlap(tmp_path, old):
    layers = np.zeros((2, 4, 4, 4), "u1")
    layers[0, :2], layers[1, 3] = 1, 1
    header = {"space": "left-posterior-superior", "space directions": [[np.nan] * 3, *np.eye(3)]}
    for index, name in enumerate("ab"):
        header |= {f"Segment{index}_ID": name, f"Segment{index}_Name": name}
        header |= {} if old else {f"Segment{index}_Layer": index, f"Segment{index}_LabelValue": 1}
    nrrd.write(str(tmp_path / "a.seg.nrrd"), layers, header)
    found = probseg.load_labels(tmp_path / "a.seg.nrrd")
    assert (found.data[:, 0, 0].tolist(), found.names) == ([1, 1, 0, 2], {1: "a", 2: "b"})
    layers[1, 1] = 1
    nrrd.write(str(tmp_path / "a.seg.nrrd"), layers, header)
    with pytest.raises(InputError, match="overlapping segments in 2 layers"):
        probseg.load_labels(tmp_path / "a.seg.nrrd")
    assert probseg.load_labels(tmp_path / "a.seg.nrrd", segment="b").data[:, 0, 0].tolist() == [0, 2, 0, 2]


def test_real_labels_lie_on_their_series(data):
    folder = data / "formats" / "dicom"
    scan = probseg.load(folder / "ct_abdomen")
    assert 0 < np.median(scan.data[io.load_mask(folder / "seg_liver.dcm", scan)]) < 150
    assert probseg.load_labels(folder / "seg_overlap.dcm", scan, segment="orange").names == {2: "ORANGE"}
    drawn = io.load_mask(folder / "rtstruct.dcm", probseg.load(folder / "rt_source"))
    assert drawn[..., 0].any() and not drawn[..., 1].any()


@pytest.mark.parametrize(
    "name",
    [
        "tilt_no_extension",
        "per_slice_slope",
        "jpegls",
        "enhanced_ct.dcm",
        "enhanced_mr_siemens.dcm",
        "enhanced_two_types.dcm",
    ],
)
def test_a_seg_is_written_for_real_series(data, tmp_path, name):
    scan = probseg.load(data / "formats" / "dicom" / name, volume=1)
    labels = LabelMap((scan.data > np.median(scan.data)).astype("u1"), scan.grid, {1: "bright"})
    io.write_image(labels, tmp_path / "seg.dcm")
    np.testing.assert_array_equal(probseg.load_labels(tmp_path / "seg.dcm", scan).data, labels.data)


@pytest.mark.parametrize(
    ("fields", "stored", "expected", "names"),
    [
        ([{"LabelValue": 2}, {"LabelValue": 5}], [0, 2, 5], [0, 2, 5], {2: "a", 5: "b"}),
        ([{"LabelValue": 1, "Layer": 0}], [0, 1, 7], [0, 1, 7], {1: "a", 7: "label 7"}),
        ([{}], [0, 255, 255], [0, 1, 1], {1: "a"}),
        ([{}, {}], [0, 1, 2], [0, 1, 2], {1: "a", 2: "b"}),
    ],
    ids=["no layer", "an unlisted label", "an old mask of 255", "names only"],
)
def test_slicer_headers_from_scripts_lose_no_label(tmp_path, fields, stored, expected, names):
    header = {"space": "left-posterior-superior", "space directions": np.eye(3)}
    for index, own in enumerate(fields):
        header |= {f"Segment{index}_{key}": value for key, value in (own | {"Name": "ab"[index]}).items()}
    nrrd.write(str(tmp_path / "a.seg.nrrd"), np.tile(np.array(stored, "u1"), (2, 2, 1)), header)
    found = probseg.load_labels(tmp_path / "a.seg.nrrd")
    assert (found.data[0, 0].tolist(), found.names) == (expected, names)


def test_labels_of_thick_slices_do_not_stripe_a_thinner_series(tmp_path, image):
    every_other = probseg.Image(image.data[..., ::2], image.grid[:, :, ::2])
    thick = probseg.load(write_series(tmp_path / "thick", every_other, number=2, FrameOfReferenceUID=uid("space", 1)))
    io.write_image(labels_on(thick.grid), tmp_path / "seg.dcm")
    path = write_structures(tmp_path / "rt.dcm", thick.grid, {"a": [square(0.5, 3.5, index) for index in range(4)]})
    with pytest.warns(ProbsegWarning, match="thicker"):
        probseg.load_labels(path, image)
    dataset = pydicom.dcmread(path)
    study = item(RTReferencedSeriesSequence=[item(SeriesInstanceUID=uid("series", 2))])
    dataset.ReferencedFrameOfReferenceSequence = [item(RTReferencedStudySequence=[study])]
    dataset.save_as(path)
    for name, like in ("seg.dcm", image), ("seg.dcm", right_handed()), ("rt.dcm", image):
        with pytest.raises(InputError, match="drawn on thicker"):
            probseg.load_labels(tmp_path / name, like)


def test_structures_count_in_the_order_asked_for_and_are_never_matched_by_value(tmp_path, image):
    path = write_structures(
        tmp_path / "rt.dcm", image.grid, {"cord": [square(0.5, 1.5, 1)], "GTV": [square(2.5, 4.5, 1)]}
    )
    assert probseg.load_labels(path, image, segment=["gtv", "cord"]).names == {1: "GTV", 2: "cord"}
    found = probseg.load_labels(path, image, segment="gtv", names={1: "tumour"})
    assert (found.names, found.data.sum()) == ({1: "tumour"}, 4)
    with pytest.raises(InputError, match=r"no segment 'liver'.*--segment"):
        probseg.load_labels(path, image, names={1: "liver"})


def test_a_segment_read_under_another_name_is_reported(image):
    with pytest.warns(ProbsegWarning, match="'spleen', which is read as 'liver'"):
        probseg.load_labels(labels_on(image.grid, {1: "spleen"}), names={1: "liver"})


@pytest.mark.parametrize("undefined", [False, True])
def test_structures_need_no_observations_but_all_their_contours(image, structures, undefined):
    dataset = pydicom.dcmread(structures)
    del dataset.RTROIObservationsSequence
    dataset["ROIContourSequence"].is_undefined_length = undefined
    dataset.save_as(structures)
    assert io.load_mask(structures, image, segment="body").sum() == 8 * 8 * 7
    content = structures.read_bytes()
    structures.write_bytes(content[: content.rindex(b"\xfe\xff\0\xe0")])
    with pytest.raises(InputError, match=r"truncated|damaged"):
        probseg.load_labels(structures, image, segment="dot")


def test_a_seg_beside_the_folder_of_its_series_is_not_taken_for_the_scan(tmp_path, image):
    io.write_image(labels_on(image.grid), tmp_path / "seg.dcm")
    np.testing.assert_array_equal(probseg.load(tmp_path).data, image.data)


def test_a_scan_is_not_written_as_a_seg(tmp_path, image):
    with pytest.raises(InputError, match="rather than a scan"):
        io.write_image(LabelMap(np.arange(504).reshape(9, 8, 7), image.grid), tmp_path / "seg.dcm")
    assert main(["convert", str(tmp_path / "series"), "-o", str(tmp_path / "seg.dcm")]) == 2


def test_a_seg_does_not_replace_a_slice_of_another_series(tmp_path):
    other = next(write_series(tmp_path, number=2).iterdir())
    image = probseg.load(write_series(tmp_path), series=1)
    with pytest.raises(InputError, match="replace an input"):
        io.write_image(labels_on(image.grid), other)
