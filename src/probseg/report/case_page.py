"""One case: scrollable outlines, measurements, and what the fit looked like."""

from probseg.io import label_colour
from probseg.report.charts import convergence_chart, histogram_chart
from probseg.report.pages import data_url, render
from probseg.report.pictures import filmstrips, map_figure, thumbnail
from probseg.report.planes import class_values
from probseg.segmentation import Segmentation


def _legend(result: Segmentation) -> list[tuple[str, tuple[int, int, int]]]:
    return [(result.labels.names[value], label_colour(value)) for value in class_values(result.labels)]


def case_page(result: Segmentation, case: str) -> str:
    """A page that needs no other file."""
    strips = filmstrips(result)
    plane = strips[0]["plane"]
    shown = sorted(result.maps.items(), key=lambda item: item[0].startswith("desc-"))  # the fit's own maps first
    maps = {name: map_figure(result, name, plane) for name, value in shown if value.grid.shape == result.grid.shape}
    charts = [histogram_chart(result.histogram, result.labels)] if result.histogram else []
    if len(result.convergence.trace) > 1:
        charts.append(convergence_chart(result.convergence))
    return render(
        "case.html", case=case, result=result, strips=strips, maps=maps, charts=charts, legend=_legend(result)
    )


def notebook_view(result: Segmentation) -> str:
    """A picture and a table with no script, since notebooks may not run one."""
    return render("notebook.html", result=result, picture=data_url(thumbnail(result, 256)), legend=_legend(result))
