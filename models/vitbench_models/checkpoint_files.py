"""Reads a checkpoint from a file, from shards or from a folder, and runs none of its code."""

import json
import pickle
import re
import sys
import zipfile
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

# What training scripts save beside the weights, in files too old to be listed before they are read.
_NUMPY: list[Any] = [
    np.dtype, np.ndarray,
    *[(rebuild, f"numpy.{core}.multiarray.{name}") for core in ("core", "_core")  # NumPy 1 and 2
      for name, rebuild in [("scalar", np.float64().__reduce__()[0]),
                            ("_reconstruct", np.empty(0).__reduce__()[0])]],
    *{type(np.dtype(code)) for code in "?bBhHiIlLefd"},
]  # fmt: skip
_USUAL = ("argparse.Namespace", "types.SimpleNamespace", "pathlib.PosixPath")
#: Of Python's own names, those that settings and logs are made of. Any other is there to be run.
_PLAIN_DATA = re.compile(
    r"(argparse|collections|datetime|decimal|fractions|functools|pathlib|typing|uuid)\..*"
    r"|types\.SimpleNamespace|builtins\.(getattr|bool|int|long|float|str|dict|list|tuple|range|slice"
    r"|frozenset|type|object)"
)
_PYTHONS_OWN = {*sys.stdlib_module_names, "commands"}  # as old protocols call `subprocess`
_IN_A_FOLDER = (
    "*.safetensors.index.json",
    "model.safetensors",
    "*.bin.index.json",
    "pytorch_model.bin",
)
_FAILURES = (
    pickle.UnpicklingError,
    SafetensorError,
    RuntimeError,
    EOFError,
    LookupError,
    TypeError,
)


class Skipped(dict[Any, Any]):
    """In place of an object of some library's, such as a config. It is made and never imported."""

    def __new__(cls, *args: Any, **keywords: Any) -> Any:
        return OrderedDict()  # torch fills in no other type of mapping


def _stand_ins(path: Path) -> list[Any]:
    listed = zipfile.is_zipfile(path) and torch.serialization.get_unsafe_globals_in_checkpoint(path)
    return [
        (Skipped, name)
        for name in listed or _USUAL
        if name.partition(".")[0] not in _PYTHONS_OWN or _PLAIN_DATA.fullmatch(name)
    ]


def _one_file(path: Path) -> Any:
    with path.open("rb") as file:
        start = file.read(64)
    if start.startswith(b"version https://git-lfs"):
        raise ValueError(f"{path} is damaged: it is only a Git LFS pointer. Run `git lfs pull`.")
    try:
        if start[8:9] == b"{":  # by content, since a cache names files by their hash
            return load_file(path)
        with (
            torch.serialization.safe_globals(_NUMPY),
            torch.serialization.safe_globals(_stand_ins(path)),
        ):
            return torch.load(path, map_location="cpu", weights_only=True)
    except (*_FAILURES, ValueError, AttributeError) as error:
        raise ValueError(
            f"{path} is damaged or holds more than tensors, so it was not loaded. "
            "Save the state_dict alone, or as safetensors."
        ) from error


def _shards(index: Path) -> list[Path]:
    try:
        names = sorted(set(json.loads(index.read_bytes())["weight_map"].values()))
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ValueError(f"{index} is no index of shards: it has no `weight_map`.") from None
    if lacking := [name for name in names if not (index.parent / name).is_file()]:
        raise ValueError(f"{index} lists {', '.join(lacking)}, which is not beside it.")
    return [index.parent / name for name in names]


def files_of(path: Path) -> list[Path]:
    """A folder is as `save_pretrained` leaves it. One shard stands for all of them."""
    if path.is_dir():
        first_file = next((file for name in _IN_A_FOLDER for file in sorted(path.glob(name))), None)
        if first_file is None:
            raise ValueError(f"{path} is a folder with no model.safetensors. Name the file itself.")
        path = first_file
    index = path.with_name(re.sub(r"-\d+-of-\d+(\.\w+)$", r"\1.index.json", path.name))
    return _shards(index) if index.name.endswith(".json") and index.exists() else [path]


def read(path: Path) -> Mapping[str, Any]:
    first, *others = map(_one_file, files_of(path))
    # A skipped object keeps its attributes apart from its items.
    if "_modules" in getattr(first, "__dict__", ()):
        raise ValueError(
            f"{path} holds more than tensors: it is a whole pickled model. Save its state_dict."
        )
    return {k: v for shard in (first, *others) for k, v in shard.items()} if others else first
