import subprocess
import sys

import cv2
import numpy as np
import PIL.Image
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import probseg
from probseg import InputError, skin
from probseg.metrics import dice
from probseg.phantoms import skin_phantom
from probseg.skin.locate import Look
from probseg.skin.paper import without_paper
from probseg.skin.pigment import even_pigment
from probseg.skin.recipe import _full_size
from probseg.skin.seeding import LESION, SKIN, place_seeds, walk
from probseg.skin.trust import LOW_CONFIDENCE, best_look
from probseg.skin.views import channels, resized

CLUTTER = ["sticker", "ruler", "ink", "frame", "hair", "oil", "plate"]


def phantom(seed=0, **details):
    image, truth = skin_phantom(seed, shape=details.pop("shape", (288, 384)), **details)
    return image.data, truth.data > 0


def found(rgb, **options):
    return skin.segment(rgb, **options).labels.data > 0


def codes(result):
    return {flag.code for flag in result.flags}


def assert_well_formed(result, shape):
    mask, probabilities = result.labels.data, result.probabilities.data
    assert mask.shape == shape
    assert probabilities.min() >= 0
    np.testing.assert_allclose(probabilities.sum(-1), 1, atol=1e-6)
    np.testing.assert_array_equal(result.probabilities.channel("lesion") > 0.5, mask)
    np.testing.assert_array_equal(ndimage.binary_fill_holes(mask), mask)
    assert ndimage.label(mask, np.ones((3, 3)))[1] == int("no_lesion" not in codes(result))
    assert 0 <= result.confidence <= 1


def test_the_result_is_one_smooth_region_at_full_size():
    rgb, truth = phantom(shape=(900, 1200))
    result = skin.segment(rgb)
    assert_well_formed(result, truth.shape)
    assert dice(result.labels.data > 0, truth) > 0.94
    assert result.measurements["border_irregularity"] < 1.3
    assert set(np.unique(result.maps["seeds"].data)) == {0, LESION, SKIN}
    assert not result.flags


@settings(max_examples=12)
@given(st.integers(16, 300), st.integers(16, 300), st.integers(1, 12), st.integers(0, 99))
def test_any_picture_gives_a_well_formed_result(rows, columns, cells, seed):
    colours = np.random.default_rng(seed).integers(0, 256, (cells, cells, 3), np.uint8)
    assert_well_formed(skin.segment(cv2.resize(colours, (columns, rows))), (rows, columns))


@pytest.mark.parametrize(
    ("details", "least"),
    [
        ({"contrast": 0.15}, 0.9),
        ({"blur": 0.25}, 0.82),
        ({"centre": (0.5, 0.93)}, 0.9),
        ({"size": 0.025}, 0.8),
        ({"size": 0.012, "centre": (0.15, 0.12)}, 0.8),
        ({"size": 0.65, "clutter": ["frame"]}, 0.9),
        ({"skin": (120, 78, 58)}, 0.9),
        ({"skin": (150, 190, 230)}, 0.9),
    ],
    ids=[
        "faint",
        "fuzzy",
        "leaves the frame",
        "tiny",
        "tiny, in a corner",
        "fills the frame",
        "dark skin",
        "blue cast",
    ],
)
def test_hard_lesions(details, least):
    for seed in range(2):
        rgb, truth = phantom(seed, **details)
        assert dice(found(rgb), truth) > least


@pytest.mark.parametrize("clutter", CLUTTER)
def test_clutter_is_not_taken_for_the_lesion(clutter):
    for seed in range(3):
        rgb, truth = phantom(seed, size=0.12, clutter=[clutter])
        assert dice(found(rgb), truth) > 0.85


@pytest.mark.parametrize("clutter", [(), *[(kind,) for kind in CLUTTER]], ids=str)
def test_plain_skin_has_no_lesion(clutter):
    result = skin.segment(phantom(size=0, clutter=clutter)[0])
    assert not result.labels.data.any()
    assert [(flag.code, flag.message[:15]) for flag in result.flags] == [("no_lesion", "No lesion found")]
    assert result.measurements["area_px"] == 0


@pytest.mark.parametrize("kind", ["margin", "rim", "ruler"])
def test_white_paper_is_not_taken_for_the_skin(kind):
    y, x = np.mgrid[-144:144, -192:192]
    paper = {"margin": (abs(y) > 120) | (abs(x) > 160), "rim": np.hypot(y, x) > 155, "ruler": y > 95}[kind]
    for size in (0.12, 0):
        rgb, truth = phantom(size=size, contrast=0.25, skin=(200, 150, 115))
        rgb[paper] = (248, 248, 242)
        if kind == "ruler":
            rgb[240:260, ::10] = 20
        assert (without_paper(rgb)[paper] == 0).mean() > 0.95
        assert dice(found(rgb), truth) > 0.85 if size else not found(rgb).any()


def test_a_photograph_may_lie_on_a_much_larger_page():
    rgb, truth = phantom(size=0.15, skin=(200, 150, 115))
    margins = ((150, 250), (200, 180))
    page = np.pad(rgb, (*margins, (0, 0)), constant_values=255)
    assert (without_paper(page)[page.min(axis=2) == 255] == 0).all()
    assert dice(found(page), np.pad(truth, margins)) > 0.9


@pytest.mark.parametrize("size", [0.15, 0.5])
def test_overexposed_skin_is_not_taken_for_paper(size):
    rgb, truth = phantom(size=size, contrast=1.5, skin=(250, 244, 240))
    np.testing.assert_array_equal(without_paper(rgb), rgb)
    assert dice(found(rgb), truth) > 0.9


def disc(radius, colour):
    inside = np.hypot(*np.ogrid[-210:240, -320:280]) <= radius
    return np.where(inside[..., None], colour, (215, 170, 150)).astype(np.uint8), inside


@pytest.mark.parametrize("radius", [20, 50, 200])
@pytest.mark.parametrize("colour", [(40, 30, 25), (90, 55, 40), (185, 135, 110)])
def test_an_evenly_brown_disc_is_a_regular_lesion(radius, colour):
    rgb, truth = disc(radius, colour)
    result = skin.segment(rgb)
    assert dice(result.labels.data > 0, truth) > 0.96
    assert result.measurements["border_irregularity"] == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("colour", [(240, 200, 30), (30, 90, 200), (40, 170, 70), (250, 130, 20), (80, 40, 140)])
def test_a_dyed_disc_is_a_sticker(colour):
    assert not found(disc(70, colour)[0]).any()


def test_a_soft_freckle_is_not_an_even_patch():
    rgb = disc(80, (150, 100, 70))[0]
    for blur, even in ((0.5, True), (14, False)):
        view = cv2.resize(cv2.GaussianBlur(rgb, (0, 0), blur), (128, 128), interpolation=cv2.INTER_AREA)
        assert even_pigment(channels(view)[None]).any() == even


def test_the_even_core_of_a_lesion_is_not_an_even_patch():
    rgb = np.minimum(disc(110, (200, 130, 70))[0], disc(60, (120, 70, 50))[0])
    assert not even_pigment(channels(cv2.resize(rgb, (128, 128), interpolation=cv2.INTER_AREA))[None]).any()


def test_a_lesion_is_found_far_along_a_panorama():
    rgb, truth = phantom(shape=(200, 260), size=0.2)
    strip = np.pad(rgb[:, :40], ((0, 0), (0, 4000), (0, 0)), "symmetric")
    rgb, truth = np.hstack([strip, rgb, strip[:, :300]]), np.pad(truth, ((0, 0), (4040, 300)))
    assert dice(found(rgb), truth) > 0.9
    assert dice(found(rgb.swapaxes(0, 1)), truth.T) > 0.9


@pytest.mark.parametrize("colour", [(0, 0, 0), (255, 255, 255), (215, 170, 150), (110, 70, 50)])
def test_a_flat_picture_has_no_lesion(colour):
    assert "no_lesion" in codes(skin.segment(np.full((90, 120, 3), colour, np.uint8)))


def test_storage_and_threads_do_not_matter():
    rgb, truth = phantom()
    with probseg.threads(1):
        expected = skin.segment(rgb).probabilities.data
    with probseg.threads(2):
        for stored in (rgb, rgb / 255, rgb.astype(np.uint16) * 257, np.dstack([rgb, rgb[..., 0] | 255])):
            np.testing.assert_array_equal(skin.segment(stored).probabilities.data, expected)
    assert dice(found(rgb[::-1].swapaxes(0, 1)), expected[::-1, :, 1].T > 0.5) > 0.98
    grey = skin.segment(rgb[..., 1])
    assert "not_colour" in codes(grey)
    assert dice(grey.labels.data > 0, truth) > 0.9


def test_every_option_has_an_effect():
    rgb, truth = phantom()
    default = skin.segment(rgb)
    for option in ({"classifier": "lda"}, {"walker": False}):
        mask = found(rgb, **option)
        assert dice(mask, truth) > 0.85
        assert (mask != default.labels.data).any()
    scaled = skin.segment(rgb, pixel_mm=0.02).measurements
    assert scaled["area_mm2"] == pytest.approx(default.measurements["area_px"] * 0.02**2)
    assert scaled["diameter_mm"] == pytest.approx(default.measurements["diameter_px"] * 0.02)


def test_a_cut_lesion_is_flagged_and_a_vague_one_is_less_certain():
    assert "cut_by_frame" in codes(skin.segment(phantom(centre=(0.5, 0.93))[0]))
    assert skin.segment(phantom(contrast=0.15, blur=0.5)[0]).confidence < skin.segment(phantom()[0]).confidence


def test_the_walker_moves_a_vague_probability_to_the_visible_border():
    rgb, truth = phantom(shape=(144, 192), blur=0.005)
    vague = ndimage.gaussian_filter(np.roll(truth, 3, 1).astype(np.float32), 6)
    seeds, histogram = place_seeds(vague)
    assert truth[seeds == LESION].all()
    assert not truth[seeds == SKIN].any()
    assert {"skin", "lesion"} <= set(histogram.fitted)
    assert dice(walk(rgb, vague, seeds).probabilities.data[..., 0] > 0.5, truth) > dice(vague > 0.5, truth) + 0.02


@pytest.fixture(scope="module")
def pair():
    """Two lesions, and the masks of the main one and of the other."""
    (left, main), (right, other) = phantom(1, size=0.2, centre=(0.5, 0.35)), phantom(2, size=0.1, centre=(0.5, 0.8))
    return np.hstack([left[:, :240], right[:, 240:]]), main, other


def test_a_scribble_chooses_or_rejects_a_lesion(pair):
    rgb, main, other = pair
    assert dice(found(rgb), main) > 0.9
    seeds = np.zeros(main.shape, np.uint8)
    seeds[144, 300:315] = LESION
    assert dice(found(rgb, seeds=seeds), other) > 0.85
    seeds[144, 120:150] = LESION
    assert dice(found(rgb, seeds=seeds), main | other) > 0.9
    seeds[:] = 0
    seeds[144, 95:175] = seeds[105:185, 134] = SKIN
    assert dice(found(rgb, seeds=seeds), other) > 0.85


def test_a_scribble_spreads_over_its_own_colour_and_is_obeyed():
    rgb, truth = phantom(size=0.2)
    veil = np.zeros_like(truth)
    veil[115:175, 225:300] = True
    veil &= ~truth
    rgb[veil] = (240, 225, 225)
    seeds = np.zeros(truth.shape, np.uint8)
    seeds[145, 255:290] = LESION
    before, after = found(rgb), found(rgb, seeds=seeds)
    assert after[seeds > 0].all()
    assert before[veil].mean() < 0.5 < 0.7 < after[veil].mean()
    assert dice(after, truth | veil) > 0.9


@pytest.mark.parametrize("gap", [6, 15])
def test_a_scribble_beside_the_lesion_adds_to_it(gap):
    rgb, truth = phantom(size=0.2)
    seeds = np.zeros(truth.shape, np.uint8)
    seeds[135:155, np.nonzero(truth[135:155])[1].max() + gap] = LESION
    after = found(rgb, seeds=seeds)
    assert after[seeds > 0].all()
    assert after[truth].mean() > 0.95
    assert ndimage.label(after)[1] == 1


def test_a_scribble_may_be_stored_column_by_column():
    rgb, truth = phantom(size=0.2)
    seeds = np.zeros(truth.shape, np.uint8)
    seeds[135:155, np.nonzero(truth[135:155])[1].max() + 15] = LESION
    np.testing.assert_array_equal(found(rgb, seeds=np.asfortranarray(seeds)), found(rgb, seeds=seeds))


@pytest.mark.parametrize("also_on_the_lesion", [False, True])
def test_a_skin_scribble_leaves_no_sliver_beyond_it(also_on_the_lesion):
    rgb, truth = disc(80, (90, 55, 40))
    strokes = {SKIN: np.broadcast_to(np.arange(600) == 396, truth.shape)}
    if also_on_the_lesion:
        strokes[LESION] = disc(5, (0, 0, 0))[1]
    mask, planes = _full_size(truth.astype("f4"), Look(np.s_[:, :], rgb, truth[None]), truth.shape, strokes)
    np.testing.assert_array_equal(mask, truth & (np.arange(600) < 396))
    np.testing.assert_array_equal(planes[1] > 0.5, mask)


def test_a_lesion_that_shows_only_at_higher_odds_is_outlined_and_doubted():
    rgb, truth = phantom()
    model = skin.load_model()

    def timid(views):
        return 0.2 * model.classifier()(views)

    look, earned = best_look(timid, rgb, None, None)
    assert dice(look.probability > 0.5, resized(truth[look.window].astype("f4"), look.rgb.shape) > 0.5) > 0.9
    assert 0 < earned < LOW_CONFIDENCE
    assert best_look(lambda views: timid(views) / 20, rgb, None, None)[1] == 0


def test_a_smoothed_stroke_marks_where_it_is_strong(pair, tmp_path):
    rgb = pair[0]
    painted = np.zeros_like(rgb)
    cv2.line(painted, (295, 135), (320, 150), (255, 0, 0), 9)
    cv2.line(painted, (100, 135), (170, 150), (0, 255, 0), 9)
    painted = cv2.GaussianBlur(painted, (0, 0), 0.7)
    PIL.Image.fromarray(painted).save(tmp_path / "seeds.png")
    expected = found(rgb, seeds=LESION * (painted[..., 0] > 127) + SKIN * (painted[..., 1] > 127))
    np.testing.assert_array_equal(found(rgb, seeds=tmp_path / "seeds.png"), expected)
    PIL.Image.fromarray(cv2.GaussianBlur(painted, (0, 0), 3)).save(tmp_path / "airbrushed.png")
    with pytest.raises(InputError, match="flat colours"):
        found(rgb, seeds=tmp_path / "airbrushed.png")


def test_green_alone_means_skin(pair, tmp_path):
    rgb, main, _ = pair
    painted = np.zeros_like(rgb)
    painted[144, 95:175] = (0, 255, 0)
    PIL.Image.fromarray(painted).save(tmp_path / "seeds.png")
    expected = found(rgb, seeds=SKIN * painted.any(axis=2))
    np.testing.assert_array_equal(found(rgb, seeds=tmp_path / "seeds.png"), expected)
    assert expected[main].mean() < 0.5


@pytest.mark.parametrize(
    ("image", "arguments", "cause"),
    [
        (np.zeros((30, 30, 30)), {}, "not a volume"),
        (np.zeros((8, 400, 3), np.uint8), {}, "too small"),
        (np.full((30, 30, 3), np.nan), {}, "finite"),
        (np.full((30, 30), -1000), {}, "start at 0"),
        (np.ones((30, 30)), {"seeds": np.zeros((30, 30), int)}, "empty"),
        (np.ones((30, 30)), {"seeds": np.full((30, 30), 7)}, "value 7"),
        (np.ones((30, 30)), {"seeds": np.ones((31, 30), int)}, "grid"),
        (np.ones((30, 30)), {"pixel_mm": 0}, "pixel_mm"),
    ],
)
def test_bad_input_is_refused_with_its_cause(image, arguments, cause):
    with pytest.raises(InputError, match=cause):
        skin.segment(image, **arguments)


def test_prediction_does_not_import_scikit_learn():
    code = "import sys, probseg; probseg.skin.segment(probseg.phantoms.skin_phantom()[0]); print(*sys.modules)"
    assert "sklearn" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()


def test_real_photographs(data):
    scores = []
    for case in probseg.io.read_cases(data / "skin" / "validation"):
        result = skin.segment(case.image)
        assert "in_training" not in codes(result)
        scores.append(dice(result.labels.data > 0, probseg.load_labels(case.labels).data > 0))
    assert np.mean(scores) >= 0.82
    assert "in_training" in codes(skin.segment(probseg.io.read_cases(data / "skin" / "train")[0].image))
