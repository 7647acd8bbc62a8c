"""`fuse`: results in memory or on disk, merged by Bayes' rule."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from probseg.errors import InputError, warn
from probseg.io import FilePath, load_result
from probseg.io.stored import find_results, record_of, result_path
from probseg.segmentation import Segmentation
from probseg.segmentation.fusion import fuse_results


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
    return fuse_results([each if isinstance(each, Segmentation) else load_result(each) for each in results], weights)


def _by_case(source: Path) -> dict[str, Path]:
    if source.is_dir() and (found := find_results(source)):
        return found
    path = result_path(source)
    own = record_of(path)
    return {own[1]["id"] if own else path.name.partition("_label-")[0]: path}


def pair_results(sources: Sequence[Path]) -> dict[str, list[Path]]:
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
