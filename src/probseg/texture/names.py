"""What the features and the aggregations are called: here, by IBSI, and in PyRadiomics."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import NamedTuple

from probseg.errors import InputError

# The parts of a matrix that a feature is taken from. A part that no wanted feature needs is not computed.
CELLS, MARGINS, SUMS, DIFFERENCES = 1, 2, 4, 8
CELL_ENTROPY, MARGIN_ENTROPY, SUM_ENTROPY, DIFFERENCE_ENTROPY = 16, 32, 64, 128
SINGULAR_VALUES = 256
_INFORMATION = CELL_ENTROPY | MARGINS | MARGIN_ENTROPY


class Feature(NamedTuple):
    code: str
    pyradiomics: str
    needs: int


# In the order in which `formulas.describe` returns them.
CATALOGUE = {
    "joint_maximum": Feature("GYBY", "MaximumProbability", CELLS),
    "joint_average": Feature("60VM", "JointAverage", MARGINS),
    "joint_variance": Feature("UR99", "SumSquares", MARGINS),
    "joint_entropy": Feature("TU9B", "JointEntropy", CELL_ENTROPY),
    "difference_average": Feature("TF7R", "DifferenceAverage", DIFFERENCES),
    "difference_variance": Feature("D3YU", "DifferenceVariance", DIFFERENCES),
    "difference_entropy": Feature("NTRS", "DifferenceEntropy", DIFFERENCES | DIFFERENCE_ENTROPY),
    "sum_average": Feature("ZGXS", "SumAverage", SUMS),
    "sum_variance": Feature("OEEB", "SumVariance", SUMS),
    "sum_entropy": Feature("P6QZ", "SumEntropy", SUMS | SUM_ENTROPY),
    "angular_second_moment": Feature("8ZQL", "JointEnergy", CELLS),
    "contrast": Feature("ACUI", "Contrast", DIFFERENCES),
    "dissimilarity": Feature("8S9J", "Dissimilarity", DIFFERENCES),
    "inverse_difference": Feature("IB1Z", "Id", DIFFERENCES),
    "normalised_inverse_difference": Feature("NDRX", "Idn", DIFFERENCES),
    "inverse_difference_moment": Feature("WF0Z", "Idm", DIFFERENCES),
    "normalised_inverse_difference_moment": Feature("1QCO", "Idmn", DIFFERENCES),
    "inverse_variance": Feature("E8JP", "InverseVariance", DIFFERENCES),
    "correlation": Feature("NI2N", "Correlation", MARGINS | SUMS),
    "autocorrelation": Feature("QWB0", "Autocorrelation", MARGINS | SUMS),
    "cluster_tendency": Feature("DG8W", "ClusterTendency", SUMS),
    "cluster_shade": Feature("7NFM", "ClusterShade", SUMS),
    "cluster_prominence": Feature("AE86", "ClusterProminence", SUMS),
    "information_correlation_1": Feature("R8DG", "Imc1", _INFORMATION),
    "information_correlation_2": Feature("JN9H", "Imc2", _INFORMATION),
    "maximal_correlation_coefficient": Feature("", "MCC", SINGULAR_VALUES),
}
FEATURES = tuple(name for name, feature in CATALOGUE.items() if feature.code)


class Aggregation(NamedTuple):
    code: str
    in_slices: bool
    merges_slices: bool
    merges_directions: bool


AGGREGATIONS = {
    "2d_averaged": Aggregation("BTW3", True, False, False),
    "2d_slice_merged": Aggregation("SUJT", True, False, True),
    "2.5d_direction_merged": Aggregation("JJUI", True, True, False),
    "2.5d_merged": Aggregation("ZW7Z", True, True, True),
    "averaged": Aggregation("ITBB", False, True, False),
    "merged": Aggregation("IAZD", False, True, True),
}

_SPELLINGS = {
    spelling.lower(): name
    for name, (code, alias, _) in CATALOGUE.items()
    for spelling in (name, name.replace("normalised", "normalized"), code or name, alias, f"original_glcm_{alias}")
} | {  # other wordings of IBSI's own
    **{
        f"inverse_difference{moment}_normali{s}ed": f"normalised_inverse_difference{moment}"
        for moment in ("", "_moment")
        for s in "sz"
    },
    "first_measure_of_information_correlation": "information_correlation_1",
    "second_measure_of_information_correlation": "information_correlation_2",
}


def resolve(spellings: Sequence[str]) -> tuple[str, ...]:
    """Our names for features given by name, by IBSI code or by PyRadiomics' name."""
    names: list[str] = []
    for spelling in spellings:
        name = _SPELLINGS.get(spelling.lower())
        if name is None:
            close = dict.fromkeys(_SPELLINGS[each] for each in get_close_matches(spelling.lower(), _SPELLINGS, n=4))
            remedy = f"try {' or '.join(close)}." if close else f"choose from {', '.join(CATALOGUE)}."
            raise InputError(f"there is no feature {spelling!r}; {remedy}")
        if name in names:
            raise InputError(f"{name} is asked for twice; name each feature once.")
        names.append(name)
    return tuple(names)


def heading(name: str, naming: str) -> str:
    """The title of a feature's channel or column."""
    feature = CATALOGUE[name]
    if naming == "pyradiomics":
        return f"original_glcm_{feature.pyradiomics}"
    return f"{name}_{feature.code}" if naming == "codes" and feature.code else name
