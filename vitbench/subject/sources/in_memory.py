"""`in-memory:LABEL`: a module, or a function that builds one, sent from the caller's process to its workers.

The files are pickles, so they are read only from the private folder that the caller's environment names.
"""

import hashlib
import io
import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
import torch
from torch import nn

from vitbench.schema.errors import InputError, summary

FOLDER_VARIABLE = "VITBENCH_IN_MEMORY"
_SEARCH_PATH = "path.json"
_SCRIPTED = ".ts"


def _file(folder: Path, label: str) -> Path:
    return folder / hashlib.sha256(label.encode(errors="backslashreplace")).hexdigest()


def _users_modules(model: Any) -> set[ModuleType]:
    """Return the modules whose code is sent from memory, since a file may be edited or out of reach."""
    parts = map(type, model.modules()) if isinstance(model, nn.Module) else [model]
    modules = (sys.modules.get(getattr(part, "__module__", "")) for part in parts)
    return {
        module
        for module in modules
        if module
        and (file := getattr(module, "__file__", None))
        and {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)
        and module.__name__.partition(".")[0] not in ("torch", "vitbench_models", "functools")
    } - {sys.modules[name] for name in cloudpickle.list_registry_pickle_by_value()}


def _culprits(model: Any) -> Iterator[str]:
    for path, module in model.named_modules() if isinstance(model, nn.Module) else ():
        attributes = {k: v for k, v in vars(module).items() if k not in ("_modules", "_parameters")}
        for name, value in (*attributes.items(), ("__class__", type(module))):
            try:
                torch.save(value, io.BytesIO(), pickle_module=cloudpickle)
            except Exception:
                is_code = name == "__class__"
                place = f"{path}.{name}".lstrip(".")
                yield (
                    f"something that {value.__name__}'s code uses" if is_code else f"its `{place}`"
                )


def _send(model: Any, label: str, folder: Path) -> None:
    """Pickle a model into the folder, and leave the model itself as it was."""
    (folder / _SEARCH_PATH).write_bytes(
        json.dumps([str(Path(p).resolve()) for p in sys.path]).encode()
    )
    with ExitStack() as stack:
        for module in _users_modules(model):
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            if isinstance(model, torch.jit.ScriptModule):
                torch.jit.save(model, _file(folder, label).with_suffix(_SCRIPTED))
            else:
                torch.save(model, _file(folder, label), pickle_module=cloudpickle)
        except Exception as error:
            raise InputError(
                f"{label} cannot be sent to a worker, because {next(_culprits(model), 'it')} cannot be "
                f"pickled. {summary(error).splitlines()[0]}\nGive a function that builds it instead, or "
                "put that function in a file and name it as file.py:function."
            ) from None


def load(label: str) -> Callable[..., Any]:
    """Return a function that builds it, from a fresh copy of what was sent."""
    if FOLDER_VARIABLE not in os.environ:
        raise InputError(
            f"{label} was a model in another process's memory. Give it to vitbench.bench again."
        )
    folder = Path(os.environ[FOLDER_VARIABLE])
    sys.path += [p for p in json.loads((folder / _SEARCH_PATH).read_bytes()) if p not in sys.path]
    file = _file(folder, label)
    try:
        with torch.device("cpu"):
            if file.with_suffix(_SCRIPTED).exists():
                sent = torch.jit.load(file.with_suffix(_SCRIPTED), map_location="cpu")
            else:
                sent = torch.load(file, map_location="cpu", weights_only=False)
    except Exception as error:
        raise InputError(f"{label} cannot be rebuilt in a worker. {summary(error)}") from None
    return (lambda: sent) if isinstance(sent, nn.Module) else sent


@contextmanager
def sent(models: Mapping[str, Any]) -> Iterator[None]:
    """Let the workers that start within the block load these models by their labels."""
    with tempfile.TemporaryDirectory(prefix="vitbench-") as folder:
        for label, model in models.items():
            _send(model, label, Path(folder))
        os.environ[FOLDER_VARIABLE] = folder
        try:
            yield
        finally:
            del os.environ[FOLDER_VARIABLE]
