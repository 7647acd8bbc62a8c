"""Many cases, the doubtful ones first."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from probseg.report.charts import distribution_chart
from probseg.report.pages import data_url, render

Row = Mapping[str, Any]

OUTLIER_SCORE = 3.5
"""Iglewicz and Hoaglin's limit for the distance from the median, in robust standard deviations."""
FEWEST_FOR_OUTLIERS = 8


def _columns(rows: Sequence[Row]) -> dict[str, dict[str, float]]:
    """Each numeric column's finite values, by case."""
    columns: dict[str, dict[str, float]] = {}
    for row in rows:
        for name, value in row.items():
            if type(value) in (int, float) and np.isfinite(value):
                columns.setdefault(name, {})[row["id"]] = value
    return {name: values for name, values in columns.items() if len(set(values.values())) > 1}


def find_outliers(rows: Sequence[Row]) -> dict[str, list[str]]:
    """For each case that stands out from the cohort, the columns in which it does."""
    outliers: dict[str, list[str]] = {}
    for name, by_case in _columns(rows).items():
        values = np.array(list(by_case.values()), float)
        if name.startswith("volume_") and values.min() > 0:
            values = np.log(values)  # sizes are skewed: twice the median is as odd as half of it
        apart = np.abs(values - np.median(values))
        spread = 1.4826 * np.median(apart)
        if len(values) >= FEWEST_FOR_OUTLIERS and spread > 0:
            for case in np.array(list(by_case))[apart > OUTLIER_SCORE * spread].tolist():
                outliers.setdefault(case, []).append(name)
    return outliers


def _doubt(row: Row, flags: Sequence[Row], odd: Sequence[str]) -> float:
    """Failures first; then a point per flag, half for being an outlier, and the method's own unsureness."""
    if row["status"] != "ok":
        return 1000.0
    unsure = 1 - row["confidence"] if row.get("confidence") is not None else row.get("uncertainty") or 0.0
    return sum(flag["code"] != "in_training" for flag in flags) + 0.5 * bool(odd) + unsure


def cohort_page(
    rows: Sequence[Row], flags: Mapping[str, Sequence[Row]], thumbnails: Mapping[str, bytes], methods: str
) -> str:
    """The page for the rows of `summary.csv`. It links to `reports/<id>.html`, and needs no other file."""
    outliers = find_outliers(rows)
    cases = [
        {
            "row": row,
            "flags": flags.get(row["id"], []),
            "odd": outliers.get(row["id"], []),
            "picture": data_url(thumbnails[row["id"]]) if row["id"] in thumbnails else None,
            "doubt": _doubt(row, flags.get(row["id"], []), outliers.get(row["id"], [])),
        }
        for row in rows
    ]
    cases.sort(key=lambda case: -case["doubt"])  # type: ignore[operator]
    charts = [distribution_chart(name, list(values.values())) for name, values in _columns(rows).items()]
    return render("cohort.html", cases=cases, charts=charts, methods=methods)


def overview_page(title: str, sections: Sequence[Row]) -> str:
    """A page of pictures that link to other reports; each section has a title, text, link and JPEG picture."""
    return render("overview.html", title=title, sections=[{**s, "picture": data_url(s["picture"])} for s in sections])
