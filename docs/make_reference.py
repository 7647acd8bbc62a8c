"""Write the two reference pages from the code: `python docs/make_reference.py`."""

import argparse
import inspect
from pathlib import Path
from pkgutil import resolve_name

from probseg.cli.entry import COMMANDS

FUNCTIONS = {
    "Methods": "brain.segment brain.build_atlas brain.load_atlas brain.brain_mask texture.maps texture.write_maps "
    "texture.features texture.train texture.load_model texture.predict texture.search skin.segment skin.train "
    "skin.load_model random_walker fuse correct",
    "Results and cohorts": "save load_result run cohort.fuse_cases cohort.texture_table evaluate "
    "validate threads workers progress.watch",
    "Files": "load load_labels io.write_image io.convert io.to_nibabel io.to_simpleitk "
    "io.read_cases io.read_table io.write_table",
    "Values": "Segmentation Image LabelMap Grid io.Case cohort.Run cohort.Evaluation",
    "Errors": "InputError FitError ProbsegWarning",
}
SHARED = {
    "Output": ("export", "overwrite"),
    "Choosing cases": ("participant_label", "suffix", "part"),
    "Files that hold several images": ("series", "volume", "segment", "resample_slices"),
    "Running": ("config", "threads", "jobs", "scheduler"),
}


def _row(action):
    flag = action.option_strings[-1 if action.dest == "output" else 0] if action.option_strings else ""
    if isinstance(action, argparse.BooleanOptionalAction):
        words = f"--[no-]{flag[2:]}"
    else:
        values = [action.metavar] * action.nargs if isinstance(action.nargs, int) else [action.metavar or action.dest]
        words = " ".join([flag, *values]).strip() + ("..." if action.nargs == "+" else "")
    return f"| `{words.replace('|', '/')}` | {action.help.replace('%%', '%').replace('|', '/').replace('<', '&lt;')} |"


def _table(actions):
    return "\n".join(["| Argument | Meaning |", "|---|---|", *map(_row, actions)])


def commands_page():
    parts, shared = [], {}
    for name, (target, summary) in COMMANDS.items():
        parser = argparse.ArgumentParser(argument_default=argparse.SUPPRESS, add_help=False)
        resolve_name(f"probseg.cli.{target}").add_to(parser)
        actions = {action.dest: action for action in parser._actions}
        groups = [title for title, names in SHARED.items() if actions.keys() >= set(names[:2])]
        common = {dest: actions.pop(dest) for title in groups for dest in SHARED[title] if dest in actions}
        shared |= common
        also = ", ".join(f"`--{dest.replace('_', '-')}`" for dest in common)
        parts += [f"## probseg {name}", summary, _table(actions.values()), f"Also: {also}."]
    for title, names in SHARED.items():
        parts += [f"## {title}", _table(shared[name] for name in names)]
    introduction = (
        "Results go to stdout, progress and warnings to stderr. The exit status is 0 when done, 1 if a fit or some of "
        "many cases failed, and 2 for bad input. The options that commands share are described at the end.\n\n"
        "In a `--config` file each key is an option's name. Keys at the top apply to any command, and those under a "
        "section such as `[brain]` or `[brain.segment]` to that one. Paths are relative to the file."
    )
    return "\n\n".join(["# Commands", introduction, *parts]) + "\n"


def _entry(name):
    value = resolve_name(f"probseg.{name}")
    signature = ""
    if not (inspect.isclass(value) and issubclass(value, Exception)):
        parameters = inspect.signature(value).parameters.values()
        bare = [each.replace(annotation=each.empty) for each in parameters]
        signature = str(inspect.Signature(bare)).replace("<factory>", "...")
    summary, _, rest = inspect.getdoc(value).partition("\n\n")
    details = f"\n\n```text\n{rest}\n```" if rest else ""
    return f"### {name}\n\n`probseg.{name}{signature}`\n\n{summary}{details}"


def python_page():
    parts = [part for title, names in FUNCTIONS.items() for part in (f"## {title}", *map(_entry, names.split()))]
    introduction = (
        "An image may be a path, a probseg, nibabel or SimpleITK image, or an array loaded with "
        "`probseg.load(array, spacing=...)`. A function's `**options` are those of [its command](commands.md), with "
        "underscores for hyphens."
    )
    return "\n\n".join(["# Python", introduction, *parts]) + "\n"


PAGES = {"commands.md": commands_page, "python.md": python_page}

if __name__ == "__main__":
    for file, page in PAGES.items():
        Path(__file__).with_name(file).write_text(page(), "utf-8")
