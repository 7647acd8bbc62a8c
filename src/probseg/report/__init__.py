"""Offline HTML: a page per case, a page per cohort, and a result's display in a notebook."""

from probseg.report.case_page import case_page, notebook_view
from probseg.report.cohort_page import cohort_page, overview_page
from probseg.report.pictures import thumbnail

__all__ = ["case_page", "cohort_page", "notebook_view", "overview_page", "thumbnail"]
