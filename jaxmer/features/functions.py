"""Feature extractors that are plain Python functions, with a fingerprint of their code."""

import contextlib
import dataclasses
import functools
import hashlib
import inspect
import os
import site
import sysconfig
import types
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxmer import storage
from jaxmer.errors import FileError
from jaxmer.readers import feature_files

_WEIGHTS = (".safetensors", ".bin", ".pt", ".pth", ".ckpt", ".onnx", ".h5", ".npy", ".npz")
# Many checkpoints lack these, so transformers draws them anew on each load.
_OFTEN_RANDOM = ("masked_spec_embed", "pooler.dense.weight", "pooler.dense.bias")
_INSTALLED = (
    *(sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()),
    str(Path(__file__).parents[1]) + os.sep,
)


@dataclasses.dataclass(frozen=True)
class Extractor:
    """A registered function. `jaxmer.register_features` describes the fields."""

    name: str
    function: Callable[[Any], Any]
    input: str
    sample_rate: int
    version: str

    def __call__(self, given: np.ndarray | str, example: str) -> np.ndarray:
        """`[frames, width]` for the samples or text of the `example`, which errors name."""
        source = f"the function {self.name}"
        try:
            array = _as_array(self.function(given))
        except Exception as error:  # It is the user's own code.
            raise FileError(source, "failed", f"on {example!r}, with {error!r}") from error
        return feature_files.as_frames(array, source, example)

    def _digest(self) -> str:
        reached = list(_describe(self.function, {}))
        return storage.digest([self.input, self.sample_rate, self.version, reached])

    @contextlib.contextmanager
    def fingerprint(self) -> Iterator[str]:
        """Stands for the function's code, and for the user's code and values that it reaches.

        What calls inside this context change, by loading a model say, does not count as a change.
        """
        digest = self._digest()
        yield (fingerprint := _AFTER_CALLS.get(digest, digest))
        _AFTER_CALLS[self._digest()] = fingerprint


EXTRACTORS: dict[str, Extractor] = {}
_AFTER_CALLS: dict[str, str] = {}


def _as_array(value: Any) -> np.ndarray:
    """NumPy takes no PyTorch tensor that has a gradient, is on a GPU, or is in bfloat16."""
    return np.asarray(value.detach().cpu().float() if hasattr(value, "detach") else value)


def _describe(value: Any, seen: dict[int, Any]) -> Iterator[str]:
    """Yields text that stands for a value, and for all that it refers to outside libraries."""
    if isinstance(value, str | Path):
        yield from (str(value), *map(storage.file_digest, _weight_files(str(value))))
        yield os.environ.get(str(value), "") if str(value).isidentifier() else ""
    elif value is None or isinstance(value, int | float | complex | bytes | np.generic):
        yield repr(value)
    elif id(value) not in seen:
        seen[id(value)] = value  # Kept, so that its id is not used again.
        yield type(value).__name__
        for part in _parts(value):
            yield from _describe(part, seen)


def _parts(value: Any) -> list[Any]:
    """What a value is made of."""
    if isinstance(value, types.CodeType):  # Its place in the file is left out.
        return [value.co_code, value.co_names, value.co_consts]
    if _is_own_function(value):
        named = [value.__globals__.get(name) for name in _names(value.__code__)]
        closure = inspect.getclosurevars(value).nonlocals
        return [value.__code__, value.__defaults__, value.__kwdefaults__, named, closure]
    if isinstance(value, types.ModuleType):
        own = vars(value) if _is_own(vars(value).get("__file__")) else {}
        return [value.__name__, {k: v for k, v in own.items() if not k.startswith("__")}]
    if isinstance(value, type):
        return [value.__name__, *filter(_is_own_function, vars(value).values()), value.__bases__]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, Mapping):
        return [*value.keys(), *value.values()]
    if isinstance(value, list | tuple | set | frozenset):
        return sorted(map(repr, value)) if isinstance(value, set | frozenset) else list(value)
    if hasattr(value, "__array__"):
        return [hashlib.sha256(_as_array(value).tobytes()).digest()]
    fields = getattr(value, "__dict__", {})
    if hasattr(value, "state_dict"):  # A PyTorch module.
        weights = {k: v for k, v in value.state_dict().items() if not k.endswith(_OFTEN_RANDOM)}
        return [type(value), weights, fields.get("training")]
    if type(value).__module__ in ("__main__", "<run_path>", "types"):
        return [type(value), fields]
    plain = {k: v for k, v in fields.items() if isinstance(v, str | int | float) and k[0] != "_"}
    inner = (getattr(value, name, None) for name in ("__name__", "__wrapped__", "_fields"))
    return [type(value), plain, *inner]


def _names(code: types.CodeType) -> list[str]:
    inner = (each for each in code.co_consts if isinstance(each, types.CodeType))
    return [*code.co_names, *(name for each in inner for name in _names(each))]


def _is_own_function(value: Any) -> bool:
    return inspect.isfunction(value) and _is_own(value.__code__.co_filename)


def _is_own(file: Any) -> bool:
    return isinstance(file, str) and not file.startswith((*_INSTALLED, "<frozen"))


def _weight_files(name: str) -> list[Path]:
    """The checkpoint that a string names, or those in the folder of a Hugging Face model."""
    is_model = os.path.isfile(os.path.join(name, "config.json"))
    listed = sorted(Path(name).iterdir()) if name and is_model else [Path(name)]
    return [file for file in listed if file.suffix in _WEIGHTS and os.path.isfile(file)]
