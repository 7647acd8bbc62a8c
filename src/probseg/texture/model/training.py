"""`train`: from labelled cases to a model. Cases are read one at a time, and only a fixed number of samples is kept."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from probseg.blas import one_blas_thread
from probseg.errors import warn
from probseg.io import Case, FilePath, class_names, read_cases
from probseg.io.cases import Names
from probseg.texture.model.learning import draw, learn
from probseg.texture.model.options import TrainOptions
from probseg.texture.model.planning import plan_training
from probseg.texture.model.stored import Model
from probseg.texture.model.survey import each_case, survey


@one_blas_thread()
def train(cases: FilePath | Iterable[Case], names: Names = None, **options: Any) -> Model:
    """Learn a mixture for each class, and an atlas of those with a fixed place.

    Args:
        cases: A case table, or `probseg.io.Case`s, each with labels and optionally a mask to learn within.
        names: Class names by label value; by default those in `labels.tsv` beside the table.
        **options: The fields of `TrainOptions`.
    """
    settings = TrainOptions.parse(options)
    listed = read_cases(cases)
    given = class_names(listed, names)
    surveys = list(each_case(partial(survey, given, settings.unlabelled), listed, "Reading cases"))
    plan, atlas, usual_fit = plan_training(listed, surveys, given, settings)
    drawn = list(each_case(partial(draw, plan), list(enumerate(listed)), "Sampling texture"))
    by_task = zip(plan.tasks, zip(*drawn, strict=True), strict=True)
    classifiers = [learn(task, list(filter(None, parts)), plan) for task, parts in by_task]
    organs = classifiers.pop(0) if plan.placed else None
    trained_on = tuple(sorted(each.fingerprint for each in surveys))
    model = Model(plan.names, plan.sampling, organs, tuple(classifiers), atlas, usual_fit, plan.masked, trained_on)
    for sentence in model.blind_spots:
        warn(sentence)
    return model
