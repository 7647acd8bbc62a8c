"""`fuse`: results in memory or on disk, merged by Bayes' rule."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from probseg import progress
from probseg.cluster import WORKER_DIED, distribute, workers
from probseg.cohort.case_files import reason_for
from probseg.cohort.options import ClusterOptions, OutputOptions
from probseg.cohort.saving import save_case
from probseg.cohort.summary import Run, check_summaries, summarise_folder
from probseg.errors import InputError, warn
from probseg.io import FilePath
from probseg.io.records import failed_record, record_failure, record_path
from probseg.io.stored import find_results, open_result, record_of, result_path
from probseg.segmentation import Segmentation
from probseg.segmentation.fusion import checked_weights, fuse_results


def fuse(results: Iterable[Segmentation | FilePath], weights: Sequence[float] | None = None) -> Segmentation:
    """Merge several methods' posteriors for one image. Classes match by name, and a shared prior counts once.

    Args:
        results: `Segmentation`s, result folders of one case, or one of a case's files. Another tool's maps are named
            `<case>_label-<NAME>_probseg.nii.gz`.
        weights: A power for each result's evidence, 1 by default. Methods that read the same image are not
            independent; weights that sum to 1 keep their merger from being too sure.
    """
    results = [results] if isinstance(results, str | os.PathLike | Segmentation) else list(results)
    if not all(isinstance(each, str | os.PathLike | Segmentation) for each in results):
        raise InputError("Only results can be fused; give each as a Segmentation, or as its folder.")
    opened = [each if isinstance(each, Segmentation) else open_result(result_path(each))[1] for each in results]
    return fuse_results(opened, weights)


def _by_case(source: Path) -> dict[str, Path]:
    if source.is_dir() and (found := find_results(source)):
        return found
    path = result_path(source)
    own = record_of(path)
    return {own[1]["id"] if own else path.name.partition("_label-")[0]: path}


def _pair_results(sources: Sequence[Path]) -> dict[str, list[Path]]:
    """Each case's result in every source. Sources of one case each are paired whatever they call it."""
    listed = [_by_case(source) for source in sources]
    if all(len(each) == 1 for each in listed):
        return {next(iter(listed[0])): [path for each in listed for path in each.values()]}
    common = [case for case in listed[0] if all(case in each for each in listed)]
    if not common:
        raise InputError("The results have no case in common; cases are paired by name, so name their files alike.")
    if alone := sorted(set().union(*listed) - set(common)):
        warn(f"{len(alone)} cases are missing from some of the results and are not fused, such as {alone[0]}.")
    return {case: [each[case] for each in listed] for case in common}


def _fuse_case(
    folder: Path, weights: Sequence[float], options: Mapping[str, Any], pair: tuple[str, list[Path]]
) -> None:
    case, paths = pair
    save_case(fuse(paths, weights), folder, case, **options)


def _attempt(work: Any, sources: Sequence[Path], folder: Path, pair: tuple[str, list[Path]]) -> str | None:
    """Why the case failed, if it did."""
    try:
        return work(pair)
    except Exception as error:
        return reason_for(error, pair[0], {"result": tuple(sources)}, folder)


def fuse_cases(
    results: Iterable[FilePath],
    folder: FilePath,
    weights: Sequence[float] | None = None,
    *,
    client: Any = None,
    threads: int | None = None,
    **options: Any,
) -> Run:
    """`fuse` every case that all the result folders hold, pairing them by name, and save each into `folder`.

    Of many cases, a bad one fails alone, with the reason in its row. `client`, `threads` and the options (`export`,
    `overwrite`, `jobs`, `scheduler`) are as for `run`.
    """
    results = [results] if isinstance(results, str | os.PathLike) else list(results)
    if not all(isinstance(each, str | os.PathLike) for each in results):
        raise InputError("fuse_cases takes the paths of results; merge those in memory with probseg.fuse.")
    sources, folder = [Path(each).expanduser().absolute() for each in results], Path(folder).expanduser().absolute()
    cluster, powers = ClusterOptions.take(options), checked_weights(weights, len(sources))
    pairs = _pair_results(sources)
    homes = [found[0] if (found := record_of(path)) else path.parent for path in next(iter(pairs.values()))]
    if folder.resolve() in (home.resolve() for home in homes):
        raise InputError(f"{folder} holds one of the results to merge; choose another output folder.")
    check_summaries(folder, OutputOptions.parse(options).overwrite)
    work: Any = partial(_fuse_case, folder, powers, options)
    attempt, lost = (partial(_attempt, work, homes, folder), lambda _: WORKER_DIED) if len(pairs) > 1 else (work, None)
    failures: dict[str, str] = {}
    with workers(cluster.jobs, cluster.scheduler, client, threads):
        for done, (case, reason) in enumerate(zip(pairs, distribute(attempt, pairs.items(), lost), strict=True), 1):
            failures |= {case: reason} if reason else {}
            progress.step(progress.CASES, done, len(pairs))
    if len(failures) == len(pairs):
        raise InputError("{}: {}".format(*next(iter(failures.items()))))
    for case, reason in failures.items():
        if not record_path(folder, case).exists():  # it may have been refused in order to keep that result
            record_failure(folder, case, reason)
    records = summarise_folder(folder) | {case: failed_record(case, reason) for case, reason in failures.items()}
    return Run.of([records[case] for case in pairs], folder)
