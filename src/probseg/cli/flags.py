"""Flags and settings keys, derived from the fields of an `Options` class."""

import argparse
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from probseg.cli.entry import COMMANDS
from probseg.errors import InputError
from probseg.io import read_settings
from probseg.options import Options, choices_of


def _bare(annotation: Any) -> Any:
    """The type without `| None` and constraints."""
    if get_origin(annotation) in (Union, UnionType, Annotated):
        return _bare(next(part for part in get_args(annotation) if part is not NoneType))
    return annotation


def add_flags(parser: Any, options: type[Options]) -> None:
    """Values stay text here; the class converts and checks them."""
    for name, field in options.model_fields.items():
        kind, default = _bare(field.annotation), field.default
        text = field.description or ""
        if default not in (None, ()) and "default" not in text:
            shown = " ".join(map(str, default)) if isinstance(default, tuple) else default
            text += f" (default: {('on' if default else 'off') if kind is bool else shown})"
        details: dict[str, Any] = {"help": text.replace("%", "%%")}
        if kind is bool:
            details["action"] = argparse.BooleanOptionalAction
        else:
            if get_origin(kind) is tuple:
                kind, *rest = get_args(kind)
                details |= {"nargs": "+", "action": "extend"} if rest == [...] else {"nargs": 1 + len(rest)}
            choices = choices_of(field.annotation)
            details["metavar"] = "|".join(choices) or {int: "N", float: "X"}.get(_bare(kind), "NAME")
        parser.add_argument(f"--{name.replace('_', '-')}", **details)


def _for_command(path: Path, settings: Mapping[str, Any], command: str, section: Sequence[str] = ()) -> dict[str, Any]:
    """The keys at the top, then those of `[brain]`, then those of `[brain.segment]`, each overriding the last."""
    chosen = {key: value for key, value in settings.items() if not isinstance(value, dict)}
    for key, value in settings.items():
        if isinstance(value, dict):
            words = [*section, *key.replace("_", " ").split()]
            if not any(name.split()[: len(words)] == words for name in COMMANDS):
                raise InputError(f"{path} has a section [{'.'.join(words)}], but there is no such command; rename it.")
            if command.split()[: len(words)] == words:
                chosen |= _for_command(path, value, command, words)
    return chosen


def _from_folder(folder: Path, value: Any, action: argparse.Action) -> Any:
    """`value`, with any path in it starting at `folder`."""
    if action.type is Path or (action.dest == "names" and "=" not in str(value)):
        return folder / Path(str(value)).expanduser()
    if action.metavar == "NAME=FILE" and "=" in str(value):
        name, _, file = str(value).partition("=")
        return f"{name}={folder / Path(file).expanduser()}"
    return value


def settings_for(parser: argparse.ArgumentParser, command: str, path: Path) -> dict[str, Any]:
    """A settings file's values, as its flags would give them. Paths are relative to the file."""
    flags = [action for action in parser._actions if action.option_strings and action.dest not in ("help", "config")]
    actions = {action.dest: action for action in flags}
    actions |= {max(action.option_strings, key=len)[2:].replace("-", "_"): action for action in flags if action.type}
    values = {}
    for key, value in _for_command(path, read_settings(path), command).items():
        if not (action := actions.get(key)):
            close = get_close_matches(key, actions, n=1)
            remedy = f"did you mean {close[0]}?" if close else "remove it, or put it under its own command's [section]."
            raise InputError(f"{path} sets {key}, which is not an option of {command}; {remedy}")
        many = action.nargs == "+" or isinstance(action, argparse._AppendAction)
        given = value if isinstance(value, list) else [value]
        if "" in given:
            raise InputError(f"{path} sets {key} to nothing; give it a value, or remove it.")
        given = [_from_folder(path.parent, each, action) for each in given]
        values[action.dest] = given if many or len(given) != 1 else given[0]
    return values
