"""The one palette for labels, and ITK-SNAP's file of label names and colours."""

import colorsys
from pathlib import Path

from probseg.errors import InputError
from probseg.io.renumbering import used_values
from probseg.space import LabelMap

_FIRST = (
    (0, 214, 170),
    (255, 184, 28),
    (66, 135, 255),
    (240, 80, 200),
    (150, 230, 50),
    (165, 110, 255),
    (255, 72, 72),
    (90, 215, 255),
    (255, 240, 110),
    (255, 160, 190),
)
_GOLDEN = 0.6180339887


def label_colour(value: int) -> tuple[int, int, int]:
    """Red, green and blue from 0 to 255: bright on grey scans and on skin, and black for the background."""
    if value == 0:
        return 0, 0, 0
    if 1 <= value <= len(_FIRST):
        return _FIRST[value - 1]
    red, green, blue = colorsys.hsv_to_rgb(int(value) * _GOLDEN % 1, 0.55 + 0.15 * (value % 3), 1.0)
    return round(255 * red), round(255 * green), round(255 * blue)


def segments_of(labels: LabelMap) -> dict[int, str]:
    """Every label but 0 that is named or used, in order, each with a name on one line."""
    values = {*labels.names, *used_values(labels.data)} - {0}
    return {value: " ".join(labels.names.get(value, f"label {value}").split()) for value in sorted(values)}


def write(labels: LabelMap, path: Path) -> None:
    """The file that ITK-SNAP opens with Segmentation > Import Label Descriptions."""
    lines = ["# ITK-SNAP label descriptions: index, red, green, blue, opacity, visible, mesh visible, name"]
    lines.append('0 0 0 0 0 0 0 "Clear Label"')
    for value, name in segments_of(labels).items():
        if not 0 < value < 2**16:
            raise InputError(f"ITK-SNAP holds labels from 0 to 65535, not {value}; renumber them.")
        red, green, blue = label_colour(value)
        lines.append('{} {} {} {} 1 1 1 "{}"'.format(value, red, green, blue, name.replace('"', "'")))
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
