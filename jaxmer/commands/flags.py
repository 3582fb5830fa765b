"""Declares a command's flags, and parses them with absl."""

import dataclasses
import inspect
import itertools
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from absl import flags

from jaxmer.errors import JaxmerError


@dataclasses.dataclass(frozen=True)
class Flag:
    """A flag's help, its default, and its type: `str`, `int`, `bool`, or `list` if it repeats."""

    help: str
    default: Any = None
    type: type = str
    required: bool = False


def switch(help: str, default: bool | None = False) -> Flag:
    """A flag that is given as `--name` or `--noname`."""
    return Flag(help, default, bool)


JSON = {"json": switch("Print one JSON object for each song.")}
SHARD = {"shard": Flag("Do only part I of N, as in 3/8.")}
IMPORT = {"import": Flag("A Python file or module that defines your own model.", [], list)}
ALIGNER = {"aligner": Flag("The name or folder of the wav2vec 2.0 CTC model that aligns lyrics.")}
TRANSCRIPTION = {
    "transcribe": switch(
        "Transcribe audio that has no lyrics. On if the extra `transcribe` is installed; "
        "--notranscribe turns it off.",
        None,
    ),
    "whisper": Flag("A Whisper model's name or folder."),
}

_DEFINE: dict[type, Callable[..., object]] = {
    str: flags.DEFINE_string,
    int: flags.DEFINE_integer,
    bool: flags.DEFINE_bool,
    list: flags.DEFINE_multi_string,
}

Values = flags.FlagValues


@dataclasses.dataclass(frozen=True)
class Command:
    """A command. `run` takes its flags and its arguments, and its docstring is the help."""

    run: Callable[[Values, list[str]], int | None]
    flags: Mapping[str, Flag]
    paths: bool
    config: Callable[[Values], str | None] | None

    def __call__(self, args: Sequence[str]) -> int:
        """Parses `args`, and runs the command or prints its help. Returns the exit status."""
        values = Values()
        for name, flag in self.flags.items():
            _DEFINE[flag.type](name, flag.default, flag.help, flag_values=values)
        overrides, args = _split_overrides(args) if self.config else ([], args)
        others = [_with_home(arg) for arg in args if arg not in ("--help", "-h")]
        try:
            paths = values(["jaxmer", *others])[1:]
        except flags.Error as error:
            raise JaxmerError(str(error)) from error
        if len(others) < len(args):
            print(self._help(self.config and self.config(values), overrides))
            raise SystemExit(0)
        if paths and not self.paths:
            raise JaxmerError(f"unexpected argument {paths[0]!r}; see --help")
        if self.paths and not paths:
            raise JaxmerError("give at least one path; see --help")
        for name, flag in self.flags.items():
            if flag.required and not values[name].value:
                raise JaxmerError(f"--{name} is required; see --help")
        return self.run(values, paths or overrides) or 0

    def _help(self, config: str | None, overrides: Sequence[str]) -> str:
        lines = [inspect.getdoc(self.run) or "", ""]
        for name, flag in self.flags.items():
            default = f" (default: {flag.default})" if flag.default else ""
            lines.append(f"  --{name}: {flag.help}{default}")
        if config:
            from jaxmer import settings

            lines.append(f"\nThe settings of {config}:")
            for name, (value, meaning) in settings.describe(config, overrides).items():
                lines.append(f"  --config.{name}={value!r}")
                lines += [f"      {meaning}"] if meaning else []
        return "\n".join(lines)


def command(
    declared: Mapping[str, Flag],
    *,
    paths: bool = False,
    config: Callable[[Values], str | None] | None = None,
) -> Callable[[Callable[[Values, list[str]], int | None]], Command]:
    """Makes a function a `Command`.

    Args:
        declared: Its flags, by name.
        paths: Whether its arguments are paths, of which it needs at least one.
        config: If its arguments are `--config.a.b=value` flags, names the config that they change.
    """
    return lambda run: Command(run, declared, paths, config)


def _with_home(arg: str) -> str:
    """Expands the `~` of `--flag=~/folder`, which shells leave as it is."""
    flag, equals, value = arg.partition("=")
    return flag + equals + os.path.expanduser(value) if flag.startswith("--") else arg


def _split_overrides(args: Sequence[str]) -> tuple[list[str], list[str]]:
    """Sets `--config.*` flags apart, so that they may stand before `--config` too."""
    overrides, rest = [], []
    for previous, arg in itertools.pairwise(["", *args]):
        if re.match(r"--(no)?config\.", arg):
            overrides.append(arg)
        elif re.fullmatch(r"--config\.[^=]*", previous) and not arg.startswith("--"):
            overrides[-1] += f"={arg}"
        else:
            rest.append(arg)
    return overrides, rest


def shard(text: str | None) -> tuple[int, int]:
    """Reads `--shard=I/N`. Part N is part 0, so that an array may count from 0 or from 1."""
    match = re.fullmatch(r"(\d{1,9})/([1-9]\d{0,8})", text or "0/1")
    if not match or int(match[1]) > int(match[2]):
        raise JaxmerError(
            f"--shard must be I/N, with I from 0 to N - 1 or from 1 to N, not {text!r}"
        )
    return int(match[1]) % int(match[2]), int(match[2])
