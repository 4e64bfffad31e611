"""An `.onnx` file as a model."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from vitbench.host import extras
from vitbench.schema.errors import InputError, summary
from vitbench.subject.built import Built, one_of
from vitbench.subject.subject import Inputs, Size
from vitbench_models import UnsupportedError


class OnnxModel(nn.Module):
    """Calling it runs the graph as it is written, which is the reference for `output_error`."""

    def __init__(self, file: Path) -> None:
        super().__init__()
        self.file, self.proto = file, read(file)
        self.input_names = [value.name for value in inputs_of(self.proto)]
        floats = {
            kind for value in inputs_of(self.proto) if (kind := _dtype(value)).is_floating_point
        }
        if len(floats) > 1:
            raise UnsupportedError(
                f"{file.name} takes floats of several types. Export it with one."
            )
        # A subject's inputs are made in the type of its model's parameters.
        self._float = floats.pop() if floats else torch.float32
        self.like_its_inputs = nn.Parameter(torch.empty(0, dtype=self._float), requires_grad=False)

    def feed(self, *args: Tensor, **kwargs: Tensor) -> dict[str, Tensor]:
        """Return the inputs by name, in the graph's order."""
        given = dict(zip(self.input_names, args, strict=False)) | kwargs
        if given.keys() != set(self.input_names) or len(args) > len(self.input_names):
            raise InputError(f"inputs: {self.file.name} takes {', '.join(self.input_names)}.")
        return {name: given[name] for name in self.input_names}

    @cached_property
    def _session(self) -> Any:
        with without_links(self.file) as file:
            return plain_session(str(file))

    def forward(self, *args: Tensor, **kwargs: Tensor) -> list[Tensor]:
        arrays = {
            name: (tensor.to(self._float) if tensor.is_floating_point() else tensor).numpy()
            for name, tensor in self.feed(*args, **kwargs).items()
        }
        return [torch.as_tensor(out) for out in self._session.run(None, arrays)]


def plain_session(model: str | bytes, weights_folder: Path | None = None) -> Any:
    """Open ONNX Runtime on the CPU, with no rewriting of the graph."""
    ort = extras.load("onnxruntime")
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    if weights_folder:
        key = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(key, str(weights_folder))
    return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def read(file: Path) -> Any:
    """Read the graph, without any weights that are in files of their own."""
    onnx = extras.load("onnx")
    from google.protobuf.message import DecodeError

    if (content := file.read_bytes()).startswith(b"version https://git-lfs"):
        raise InputError(f"{file} is damaged: it is only a Git LFS pointer. Run `git lfs pull`.")
    try:
        proto = onnx.load_model_from_string(content)
    except DecodeError as error:
        raise InputError(f"{file} is damaged, or is not an ONNX file. {summary(error)}") from None
    if not (proto.graph.node and proto.graph.output and proto.opset_import):
        raise InputError(f"{file} is damaged, or is not an ONNX file: it holds no whole graph.")
    for data, least_bytes in _weight_files(file, proto).items():
        if not data.is_file() or data.stat().st_size < least_bytes:
            raise InputError(f"{file} keeps its weights in {data}, which is missing or cut short.")
    return proto


def bodies(proto: Any) -> Iterator[Any]:
    """Yield a model's graph and functions, and every branch and loop inside them."""
    all_bodies = [proto.graph, *proto.functions]
    for body in all_bodies:
        yield body
        all_bodies += [inner for node in body.node for inner in bodies_of(node)]


def bodies_of(node: Any) -> list[Any]:
    return [
        g
        for attribute in node.attribute
        for g in ([attribute.g] if attribute.HasField("g") else attribute.graphs)
    ]


def stored_tensors(proto: Any) -> Iterator[Any]:
    """Yield stored tensors wherever they stand. A sparse one is its values and its indices."""
    for body in bodies(proto):
        attributes = [attribute for node in body.node for attribute in node.attribute]
        yield from getattr(body, "initializer", ())
        yield from (attribute.t for attribute in attributes if attribute.HasField("t"))
        inline = (
            attribute.sparse_tensor
            for attribute in attributes
            if attribute.HasField("sparse_tensor")
        )
        for sparse in (*getattr(body, "sparse_initializer", ()), *inline):
            yield from (sparse.values, sparse.indices)


def _weight_files(file: Path, proto: Any) -> dict[Path, int]:
    sizes: dict[Path, int] = {}
    for tensor in stored_tensors(proto):
        if where := {entry.key: entry.value for entry in tensor.external_data}:
            if (place := Path(where.get("location", ".."))).anchor or ".." in place.parts:
                raise InputError(
                    f"{file} keeps its weights outside its folder, which ONNX forbids."
                )
            data = file.parent / place
            end = int(where.get("offset", 0)) + int(where.get("length", 0))
            sizes[data] = max(sizes.get(data, 0), end)
    return sizes


def parts(file: Path) -> list[Path]:
    return [file, *_weight_files(file, read(file))]


def has_links(file: Path) -> bool:
    """Tell whether its weights are links, as a download cache leaves them.

    ONNX's own loaders refuse those.
    """
    folder = file.parent.resolve()
    return any(
        data.resolve() != folder / data.relative_to(file.parent) or data.stat().st_nlink > 1
        for data in parts(file)[1:]
    )


def copy(file: Path, folder: Path) -> list[Path]:
    """Copy a file with its weights, and return the copies, the graph's first."""
    copies = {part: folder / part.relative_to(file.parent) for part in parts(file)}
    for part, target in copies.items():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(part, target)
    return list(copies.values())


@contextmanager
def without_links(file: Path) -> Iterator[Path]:
    if not has_links(file):
        yield file
        return
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        yield copy(file, Path(folder))[0]


def bytes_on_disk(file: Path) -> int:
    return sum(part.stat().st_size for part in parts(file))


def inputs_of(proto: Any) -> list[Any]:
    """Return a graph's real inputs. Older files list their weights among the inputs too."""
    weights = {tensor.name for tensor in proto.graph.initializer}
    weights |= {tensor.values.name for tensor in proto.graph.sparse_initializer}
    return [value for value in proto.graph.input if value.name not in weights]


def lengths_of(value: Any) -> list[int | None]:
    """Return a value's lengths, with None for one that is free."""
    return [
        dim.dim_value if dim.dim_value > 0 else None for dim in value.type.tensor_type.shape.dim
    ]


def _dtype(value: Any) -> torch.dtype:
    element_type = value.type.tensor_type.elem_type
    kind = element_type and extras.load("onnx").helper.tensor_dtype_to_np_dtype(element_type)
    if not element_type or kind.isbuiltin != 1 or kind.kind not in "fiub":
        what = kind.name if element_type else "no tensor"
        raise UnsupportedError(f"Its input {value.name} is {what}. Export it with float32 inputs.")
    return getattr(torch, kind.name)


def _sample(value: Any, size: Size) -> Tensor:
    batch, *shape = lengths_of(value) or [0]
    if batch not in (None, 1):
        raise UnsupportedError(
            f"Its input {value.name} does not start with a batch axis that is 1 or free, and counts "
            "are for one image. Export it with a batch of 1, or a dynamic one."
        )
    if len(shape) >= 3:
        channels_last = shape[-1] in (1, 3, 4) and shape[-3] not in (1, 3, 4)
        for axis, side in zip((-3, -2) if channels_last else (-2, -1), size, strict=True):
            shape[axis] = shape[axis] or side
        shape[0] = shape[0] or (3 if len(shape) == 3 else None)
    if None in shape:
        raise UnsupportedError(f"Its input {value.name} has a free length. Give it with `inputs`.")
    return one_of(*filter(None, shape), dtype=_dtype(value))


def load(file: Path, size: Size, stated_inputs: bool) -> Built:
    model = OnnxModel(file)
    if stated_inputs:
        return Built(model)
    return Built(model, Inputs(tuple(_sample(v, size) for v in inputs_of(model.proto)), {}))
