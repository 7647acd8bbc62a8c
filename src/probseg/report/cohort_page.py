"""Many cases, the doubtful ones first."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from probseg.report.charts import distribution_chart
from probseg.report.pages import data_url, render, render_in_pieces

Row = Mapping[str, Any]

OUTLIER_SCORE = 3.5
"""Iglewicz and Hoaglin's limit for the distance from the median, in robust standard deviations."""
QUARTILE = 0.6745
"""A normal distribution's quartiles, in standard deviations from its median."""
FEWEST_FOR_OUTLIERS = 8


def _columns(rows: Sequence[Row]) -> dict[str, dict[str, float]]:
    """Each numeric column's finite values, by case, unless it is constant or repeats another."""
    columns: dict[str, dict[str, float]] = {}
    for row in rows:
        for name, value in row.items():
            if type(value) in (int, float) and np.isfinite(value):
                columns.setdefault(name, {})[row["id"]] = value
    distinct: dict[str, dict[str, float]] = {}
    for name, values in columns.items():
        if len(set(values.values())) > 1 and values not in distinct.values():
            distinct[name] = values
    return distinct


def find_outliers(rows: Sequence[Row]) -> dict[str, list[str]]:
    """For each case that stands out from the cohort, the columns in which it does."""
    outliers: dict[str, list[str]] = {}
    for name, by_case in _columns(rows).items():
        values = np.array(list(by_case.values()), float)
        if len(values) < FEWEST_FOR_OUTLIERS or name in ("confidence", "uncertainty"):  # those count as doubt already
            continue
        low, median, high = np.percentile(values, [25, 50, 75])
        # Each side has its own spread, so that the long side of a skewed column is not all called odd.
        below, above = (max(side, (high - low) / 2) / QUARTILE for side in (median - low, high - median))
        odd = (values < median - OUTLIER_SCORE * below) | (values > median + OUTLIER_SCORE * above)
        for case in np.array(list(by_case))[odd & (high > low)].tolist():
            outliers.setdefault(case, []).append(name)
    return outliers


def _doubt(row: Row, flags: Sequence[Row], odd: Sequence[str]) -> float:
    """Failures first; then a point per flag, half for being an outlier, and the method's own unsureness."""
    if row["status"] != "ok":
        return 1000.0
    unsure = 1 - row["confidence"] if row.get("confidence") is not None else row.get("uncertainty") or 0.0
    return sum(flag["code"] != "in_training" for flag in flags) + 0.5 * bool(odd) + unsure


def cohort_page(
    rows: Sequence[Row], flags: Mapping[str, Sequence[Row]], thumbnails: Mapping[str, Path], methods: str
) -> Iterator[str]:
    """The page for the rows of `summary.csv`, in pieces, so that only one thumbnail is in memory at a time.

    It links to `reports/<id>.html`, and needs no other file.
    """
    outliers = find_outliers(rows)
    cases = [
        {
            "row": row,
            "page": f"reports/{quote(os.fsencode(row['id']))}.html",
            "flags": flags.get(row["id"], []),
            "odd": outliers.get(row["id"], []),
            "picture": thumbnails.get(row["id"]),
            "doubt": _doubt(row, flags.get(row["id"], []), outliers.get(row["id"], [])),
        }
        for row in rows
    ]
    cases.sort(key=lambda case: -case["doubt"])  # type: ignore[operator]
    charts = [distribution_chart(name, list(values.values())) for name, values in _columns(rows).items()]
    return render_in_pieces("cohort.html", cases=cases, charts=charts, methods=methods)


def overview_page(title: str, sections: Sequence[Row]) -> str:
    """A page of pictures that link to other reports; each section has a title, text, link and JPEG picture."""
    return render("overview.html", title=title, sections=[{**s, "picture": data_url(s["picture"])} for s in sections])
