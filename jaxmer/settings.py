"""Configs: loading them, their presets, checks of their settings, and the run that they define."""

import ast
import dataclasses
import difflib
import hashlib
import io
import itertools
import math
import re
import runpy
import tokenize
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from absl import flags as absl_flags
from ml_collections import ConfigDict, config_flags

from jaxmer import storage
from jaxmer.errors import FileError, JaxmerError

EXPERIMENTS = ("joint", "lyrics", "audio", "separation", "fusion", "score")

_PACKAGE = Path(__file__).parent
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
"""The folder of jaxmer's own configs, in an installed package or in a checkout."""

PATHS = (
    *("data.path", "data.labels", "data.features", "data.stems", "data.separator"),
    *("lyrics.start", "model"),
)
_BOOKKEEPING = (
    *("cpu_threads", "model.kernels"),
    *("train.log_every", "train.save_seconds", "train.keep"),
)
RESUMABLE = (*_BOOKKEEPING, "models", "train.steps", "train.passes", "train.epochs")
"""The settings that may change when a run continues."""

_SOURCES = (
    "data.corpus",
    "data.corpora",
    "data.test_corpora",
    "data.train_corpora",
    "data.path",
    "data.labels",
    "data.stems",
)
_OF_THE_MODEL = ("data.rate", "data.channels", "data.target")
_CORPUS, _TARGET = "data.corpus", "data.target"


def load_config(
    name: str = "configs/joint.py",
    overrides: Mapping[str, Any] | None = None,
    *,
    flags: Sequence[str] = (),
) -> ConfigDict:
    """Runs a config file's `get_config`, and changes its settings.

    Args:
        name: `file` or `file:preset,preset`.
        overrides: Maps names such as `data.path` to values.
        flags: Command-line flags such as `--config.seed=1`.

    Returns:
        The config, locked against new settings.
    """
    path, presets = _locate(name)
    try:  # Not by `DEFINE_config_file`, which would cut the path at a drive letter's colon.
        get_config = runpy.run_path(str(path))["get_config"]
        config = (get_config(presets) if presets else get_config()).lock()
    except JaxmerError:
        raise
    except Exception as error:  # A config is the user's own code.
        raise FileError(path, "not a config", f"its get_config failed with {error!r}") from error
    apply_flags(config, flags)
    return override(config, overrides or {})


def apply_flags(config: ConfigDict, flags: Sequence[str]) -> dict[str, Any]:
    """Changes `config` in place by flags such as `--config.seed=1`.

    Returns:
        Each flag's value, in the type of its setting, by the setting's name.

    Raises:
        JaxmerError: A flag names no setting, or its value is of another type.
    """
    names = [flag.partition("=")[0].partition(".")[2] for flag in flags]
    for name in names:
        _require_setting(config, name)
    values, argv = absl_flags.FlagValues(), ["jaxmer", *flags]
    config_flags.DEFINE_config_dict("config", config, flag_values=values, sys_argv=argv)
    try:
        values(argv)
    except absl_flags.Error as error:
        raise JaxmerError(str(error)) from error
    return {name: config[name] for name in names}


def override(config: ConfigDict, overrides: Mapping[str, Any]) -> ConfigDict:
    """Sets names such as `data.path`, in place, and returns the config."""
    for key, value in overrides.items():
        _require_setting(config, key)
        try:
            config.update_from_flattened_dict(
                {key: str(value) if isinstance(value, Path) else value}
            )
        except TypeError as error:
            raise JaxmerError(
                f"{key} must be of type {type(config[key]).__name__}, not {value!r}"
            ) from error
    return config


def _locate(name: str) -> tuple[Path, str]:
    """Splits `file[:presets]`. `configs/...` is jaxmer's own, unless the working folder has it."""
    file, *presets = re.split(r":(?=[^/\\]*$)", str(name), maxsplit=1)
    path = Path(file)
    if not path.is_file() and path.parts[:1] == ("configs",):
        path = CONFIGS.joinpath(*path.parts[1:])
    if not path.is_file():
        known = ", ".join(f"configs/{job}.py" for job in sorted(EXPERIMENTS))
        raise FileError(file, "no such config", f"jaxmer has {known}")
    return path, "".join(presets)


def complete(given: ConfigDict | Mapping[str, Any]) -> ConfigDict:
    """A stored or hand-written config, with the default of each setting that it lacks."""
    name = given.get("experiment")
    if name not in EXPERIMENTS:
        raise JaxmerError(
            f"config.experiment must be one of {', '.join(EXPERIMENTS)}, not {name!r}"
        )

    def merge(defaults: Mapping[str, Any], values: Any) -> dict[str, Any]:
        return dict(defaults) | {
            key: merge(defaults[key], value) if isinstance(defaults.get(key), dict) else value
            for key, value in values.items()
        }

    return ConfigDict(merge(load_config(str(CONFIGS / f"{name}.py")).to_dict(), given))


def flatten(config: ConfigDict | Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Returns each setting under its dotted name, such as `train.epochs`."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        nested = isinstance(value, ConfigDict | Mapping)
        flat |= flatten(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat


def _require_setting(config: ConfigDict, key: str) -> None:
    """Raises `JaxmerError`, with the likeliest name, if `key` is not a setting."""
    known = list(flatten(config))
    if key not in known:
        close = [
            name for name in known if name.endswith("." + key.split(".")[-1])
        ] or difflib.get_close_matches(key, known, 1)
        hint = f"did you mean --config.{close[0]}?" if close else f"known: {', '.join(known)}"
        raise JaxmerError(f"unknown option --config.{key}; {hint}")


def require(config: ConfigDict, limits: Mapping[str, tuple[Any, ...]]) -> None:
    """Checks settings against `(lowest, highest)`, or for text, against a tuple of choices."""
    for key, allowed in limits.items():
        value = config[key]
        if isinstance(value, str):
            if value not in allowed:
                raise JaxmerError(
                    f"--config.{key} must be one of {', '.join(allowed)}, not {value!r}"
                )
        elif not (math.isfinite(value) and allowed[0] <= value <= allowed[1]):
            span = (
                f"at least {allowed[0]}"
                if allowed[1] == math.inf
                else f"from {allowed[0]} to {allowed[1]:,}"
            )
            raise JaxmerError(f"--config.{key} must be {span}, not {value}")


def split_names(names: str) -> list[str]:
    """The distinct names in a comma-separated list."""
    return list(dict.fromkeys(filter(None, map(str.strip, names.split(",")))))


def chosen_names(key: str, names: str, known: Collection[str]) -> list[str]:
    """`split_names` of the setting `key`, which must list one or more of those that are `known`."""
    if not (chosen := split_names(names)) or not set(chosen) <= set(known):
        raise JaxmerError(f"--config.{key} must list some of {', '.join(known)}, not {names!r}")
    return chosen


@dataclasses.dataclass(frozen=True)
class Preset:
    """Named changes to a config, as in `configs/lyrics.py:moody4q,bilstm`.

    Attributes:
        changes: The value of each setting, by a name such as `train.epochs`.
        refines: The earlier presets whose values it may replace. Those of a preset that names a
            corpus are defaults, which any later one that names none may replace.
    """

    changes: Mapping[str, Any]
    refines: Collection[str] = ()

    def __call__(self, config: ConfigDict) -> None:
        config.update_from_flattened_dict(dict(self.changes))


preset = Preset


def apply_presets(
    config: ConfigDict, names: str, presets: Mapping[str, Callable[[ConfigDict], None]]
) -> ConfigDict:
    """Applies comma-separated presets in the order of `presets`, whatever their own order.

    Presets that name corpora add up. Unless they agree on `data.target`, they leave it alone, and
    each corpus is then read for its own kind of label.

    Raises:
        JaxmerError: If two give a setting different values, and neither refines the other.
    """
    wanted = set(split_names(names))
    if unknown := sorted(wanted - presets.keys()):
        raise JaxmerError(f"unknown preset {unknown[0]!r}; known: {', '.join(presets)}")
    chosen = {name: each for name, each in presets.items() if name in wanted}
    chosen |= _with_all_corpora(chosen)
    _refuse_conflicts({name: each for name, each in chosen.items() if isinstance(each, Preset)})
    for each in chosen.values():
        each(config)
    return config


def _with_all_corpora(chosen: Mapping[str, object]) -> dict[str, Preset]:
    named = {n: p for n, p in chosen.items() if isinstance(p, Preset) and _CORPUS in p.changes}
    names = split_names(",".join(each.changes[_CORPUS] for each in named.values()))
    agreed = len({each.changes.get(_TARGET) for each in named.values()}) == 1
    joined = {}
    for name, each in named.items():
        changes = {key: value for key, value in each.changes.items() if agreed or key != _TARGET}
        joined[name] = Preset(changes | {_CORPUS: ",".join(names)}, each.refines)
    return joined


def _refuse_conflicts(chosen: Mapping[str, Preset]) -> None:
    for (first, earlier), (second, later) in itertools.combinations(chosen.items(), 2):
        differing = [k for k, v in later.changes.items() if earlier.changes.get(k, v) != v]
        defaults = _CORPUS in earlier.changes and _CORPUS not in later.changes
        if differing and not defaults and first not in later.refines:
            key = differing[0]
            raise JaxmerError(
                f"the presets {first} and {second} set {key} to {earlier.changes[key]!r} and to "
                f"{later.changes[key]!r}; name one of them, and change it with --config.{key}"
            )


def other_data(config: ConfigDict, overrides: Mapping[str, Any]) -> ConfigDict:
    """The `data` section for evaluating on other data: read as the run's was, from elsewhere."""
    changed = override(ConfigDict(config.to_dict()).lock(), overrides)
    if fixed := [key for key in overrides if not key.startswith("data.") or key in _OF_THE_MODEL]:
        raise JaxmerError(f"--config.{fixed[0]} belongs to the trained model, and cannot change")
    sources = [key for key in _SOURCES if key in flatten(config)]
    if not any(overrides.get(key) for key in sources):
        raise JaxmerError("name the other data, with --config.data.path for instance")
    sources += {"data.scale"} & flatten(config).keys()
    return override(changed, {key: "" for key in sources if key not in overrides}).data


def defining(config: ConfigDict) -> dict[str, Any]:
    """The settings that make a run what it is: all but its paths, and those that may change."""
    given = flatten(config)
    features = {"data.features": "given" if given.get("data.features") else ""}
    return {k: v for k, v in given.items() if k not in (*RESUMABLE, *PATHS)} | features


def recipe(config: ConfigDict) -> dict[str, Any]:
    """The settings that two runs share if they are the same experiment with different seeds."""
    return {k: v for k, v in flatten(config).items() if k not in ("seed", *_BOOKKEEPING, *PATHS)}


def run_name(name: str, config: ConfigDict) -> str:
    """Names a run for its config, presets and overrides, as in `joint-greer-seed=1`."""
    file, _, presets = Path(name).name.partition(":")
    parts = [Path(file).stem, *sorted(split_names(presets))]
    base = flatten(load_config(name))
    exact = []
    for key, value in flatten(config).items():
        if value != base[key] and key not in RESUMABLE:
            path = storage.place(value).resolve() if key in PATHS else None
            exact.append(f"{key}={path or value}")
            parts.append(path.name if path else exact[-1])
    plain = re.sub(r"[^\w.=-]+", "_", "-".join(parts))[:80]
    # A name that lost something, a folder's place say, gets a hash of it.
    whole = plain.endswith("-".join(exact))
    return plain if whole else f"{plain}-{hashlib.sha256(ascii(exact).encode()).hexdigest()[:6]}"


def describe(name: str, flags: Sequence[str] = ()) -> dict[str, tuple[Any, str]]:
    """The value and the meaning of each setting of `file[:presets]`, in the order of the source.

    A meaning is the setting's comment. A config that builds on one of jaxmer's gets its comments.
    """
    config = load_config(name, flags=flags)
    values = flatten(config)
    meanings: dict[str, str] = {}
    bases = ("audio", "fusion") if (job := config.get("experiment")) == "fusion" else (job,)
    for path in (*(CONFIGS / f"{base}.py" for base in bases), _locate(name)[0]):
        if path.is_file():
            meanings |= {
                key: text or meanings.get(key, "") for key, text in _comments(path).items()
            }
    order = dict.fromkeys([*(key for key in meanings if key in values), *values])
    return {key: (values[key], meanings.get(key, "")) for key in order}


def _comments(path: Path) -> dict[str, str]:
    """The comment beside, or just above, each assignment to a setting in `get_config`."""
    source = path.read_bytes()
    above: dict[int, str] = {}
    beside: dict[int, str] = {}
    for token in tokenize.tokenize(io.BytesIO(source).readline):
        if token.type == tokenize.COMMENT:
            alone = token.line.lstrip().startswith("#")
            (above if alone else beside)[token.start[0]] = token.string.lstrip("# ")
    sections = {"config": ""}
    found: dict[str, str] = {}
    assignments = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Assign)]
    for node in sorted(assignments, key=lambda node: node.lineno):
        target, *aliases = map(ast.unparse, node.targets)
        section, _, rest = target.partition(".")
        if section not in sections or not rest:
            continue
        key = sections[section] + rest
        sections |= dict.fromkeys(aliases, f"{key}.")  # As in `config.data = data = ConfigDict()`.
        first = node.lineno
        while first - 1 in above:
            first -= 1
        lines = range(first, (node.end_lineno or node.lineno) + 1)
        text = " ".join(filter(None, (above.get(line) or beside.get(line) for line in lines)))
        found.setdefault(key, text)
    return found
