"""What a cohort needs to know of each method. Functions are named, not imported, so that only one is loaded."""

from collections.abc import Mapping
from dataclasses import dataclass, field

BRAIN_PAPER = (
    "Peng Z, Wee W, Lee J-H. Automatic segmentation of MR brain images using spatial-varying Gaussian mixture and "
    "Markov random field approach. CVPR Workshops, 2006."
)
TEXTURE_PAPER = (
    "Tesar L, Smutek D, Shimizu A, Kobatake H. 3D extension of Haralick texture features for medical image analysis."
)
SKIN_PAPER = (
    "Wighton P, Sadeghi M, Lee TK, Atkins MS. A fully automatic random walker segmentation for skin lesions in a "
    "supervised setting. MICCAI, 2009."
)


@dataclass(frozen=True)
class Method:
    """`function(image, **files, **options)` segments one case.

    Attributes:
        files: Parameters that take a file of the case's own, which a column of a case table may give.
        models: Parameters that take a file that all cases share, and the function that loads each.
        needs: The parameters without which it cannot run.
        text: What the method does, for a methods paragraph.
    """

    function: str
    options: str
    text: str
    paper: str
    files: tuple[str, ...] = ("mask",)
    models: Mapping[str, str] = field(default_factory=dict)
    needs: tuple[str, ...] = ()


METHODS = {
    "brain segment": Method(
        "probseg.brain:segment",
        "probseg.brain.options:BrainOptions",
        "Grey matter, white matter and CSF were segmented with Gaussian mixtures started from a registered atlas "
        "and a Markov random field",
        BRAIN_PAPER,
        ("mask", "lesion", "channels", "priors"),
        {"atlas": "probseg.brain:load_atlas"},
    ),
    "texture predict": Method(
        "probseg.texture:predict",
        "probseg.texture.model.options:PredictOptions",
        "Structures were segmented with a Gaussian mixture per class over intensity and 3-D Haralick texture, "
        "merged with priors by Bayes' rule",
        TEXTURE_PAPER,
        ("mask", "prior"),
        {"model": "probseg.texture:load_model"},
        ("model",),
    ),
    "texture search": Method(
        "probseg.texture:search",
        "probseg.texture.model.options:SearchOptions",
        "Small regions of unusual 3-D Haralick texture were ranked by their likelihood under the organ's own mixture",
        TEXTURE_PAPER,
        needs=("mask",),
    ),
    "skin segment": Method(
        "probseg.skin:segment",
        "probseg.skin.options:SegmentOptions",
        "Skin lesions were segmented by a random walker, with seeds placed by a mixture on the histogram of a "
        "learned lesion probability",
        SKIN_PAPER,
        ("seeds",),
        {"model": "probseg.skin:load_model"},
    ),
    "walk": Method(
        "probseg.walker:random_walker",
        "probseg.walker.options:WalkOptions",
        "Images were segmented from seeds by the random walker",
        SKIN_PAPER,
        ("seeds", "mask", "prior"),
    ),
}
