"""The table of axes. Suite keys, flags, the sweep, case ids and columns all follow from it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from vitbench.schema import device_names, names, spellings, words
from vitbench.schema.spellings import choice


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


@dataclass(frozen=True)
class Axis:
    help: str
    #: The type of one value, as it is typed in a suite or a flag.
    typed: Any = bool
    #: How a value reads in a sentence: a format over the case's fields.
    words: str = ""
    #: The suite key, if it is not the field's name, and a short flag beside `--the-name`.
    key: str | None = None
    short: tuple[str, ...] = ()
    #: What a suite means by leaving the key out, if that is not the field's default.
    unset: Any = None
    #: For an axis that changes the model: (subject, case) to a subject, or its `module:name`.
    transform: Callable[..., Any] | str | None = None
    #: Whether that needs the weights' values, and not only their shapes.
    needs_weights: bool = True


MODE: Any = choice("inference", "train", training="train", eval="inference")
_PRECISION = choice(
    *("fp32", "tf32", "fp16", "bf16", "int8"),
    float32="fp32",
    float16="fp16",
    half="fp16",
    bfloat16="bf16",
)
_CAST = choice("autocast", "weights", amp="autocast")
Backend = choice("sdpa", "math", "flex")
_RUNTIME = choice(*names.runtimes(), ort="onnxruntime", onnx="onnxruntime", pytorch="torch")
_ALLOCATOR = choice("system", "keep")
_THREADS = Annotated[int, Field(ge=1, le=1024)]
_OPTIMIZER = choice("adamw", "sgd", "none", adam_w="adamw")
_ACCUMULATE = Annotated[int, Field(ge=1, le=1024)]
_PATTERNS = Annotated[str, Field(min_length=1, max_length=500)]
_FUSED = "vitbench.subject.transforms:fused"


class Settings(Frozen):
    """A value on each axis. The last varies fastest in a sweep. No default may ever change."""

    device: Annotated[
        str, Axis("auto, cpu, cuda or cuda:N.", spellings.Device, "{device}", unset="auto")
    ] = "cpu"
    runtime: Annotated[
        str, Axis("torch, onnxruntime, openvino, aoti or tensorrt.", _RUNTIME, "{runtime}")
    ] = "torch"
    mode: Annotated[str, Axis("inference or train.", MODE, "{mode}")] = "inference"
    checkpointing: Annotated[
        bool,
        Axis(
            "In training, recompute each block's activations to save memory.",
            words="checkpointed",
            transform="vitbench.subject.transforms:checkpointed",
            needs_weights=False,
        ),
    ] = False
    optimizer: Annotated[
        str,
        Axis(
            "In training: adamw, sgd (with momentum) or none.", _OPTIMIZER, "optimizer {optimizer}"
        ),
    ] = "adamw"
    accumulate: Annotated[
        int,
        Axis(
            "In training, the batches to each step of the optimiser.",
            _ACCUMULATE,
            "{accumulate} batches a step",
        ),
    ] = 1
    train_only: Annotated[
        str | None,
        Axis(
            "In training, a pattern of parameters' names, or several joined by +. The rest are frozen.",
            _PATTERNS,
            "only {train_only} trained",
            transform="vitbench.subject.transforms:partly_frozen",
            needs_weights=False,
        ),
    ] = None
    precision: Annotated[
        str, Axis("fp32, tf32, fp16, bf16 or int8.", _PRECISION, "{precision} {cast}")
    ] = "fp32"
    cast: Annotated[
        str | None,
        Axis("How fp16 and bf16 are reached: autocast or weights.", _CAST, unset="autocast"),
    ] = None
    quantise: Annotated[
        str | None,
        Axis(
            f"For int8 files: any of {', '.join(spellings.QUANTISER_OPTIONS)}, joined by +; or plain.",
            spellings.Recipe,
            "{quantise}",
        ),
    ] = None
    attention: Annotated[
        str | None,
        Axis("sdpa, math or flex. By default the model's choice.", Backend, "{attention}"),
    ] = None
    fuse: Annotated[
        bool,
        Axis("Fold norms and merge branches, as for deployment.", words="fused", transform=_FUSED),
    ] = False
    channels_last: Annotated[bool, Axis("Use the channels-last layout.", words="channels-last")] = (
        False
    )
    compile: Annotated[bool, Axis("Use torch.compile.", words="compiled")] = False
    cuda_graphs: Annotated[bool, Axis("Replay a CUDA graph.", words="CUDA graphs")] = False
    threads: Annotated[int | None, Axis("CPU threads.", _THREADS, "{threads}")] = None
    allocator: Annotated[
        str,
        Axis(
            "system, as in a plain program; or keep, which keeps freed memory for the next call.",
            _ALLOCATOR,
            "freed memory kept",
        ),
    ] = "system"
    batch_size: Annotated[
        int | Literal["max"],
        Axis("A number, or max.", spellings.Batch, "batch {batch_size}", "batch_sizes", ("-b",)),
    ] = 1

    @property
    def changed_axes(self) -> list[str]:
        """Return the axes that are not at their default."""
        return [axis for axis in AXES if getattr(self, axis) != DEFAULTS[axis]]

    @property
    def is_reference(self) -> bool:
        """Tell whether it is eager fp32, from which `output_error` is the distance."""
        return all(getattr(self, name) == DEFAULTS[name] for name in CHANGE_OUTPUTS)

    @property
    def in_full_precision(self) -> bool:
        """Tell whether it is fp32 or tf32.

        torch's convolutions use tf32 unasked, and published scores with them.
        """
        return self.precision in ("fp32", "tf32")

    @property
    def keeps_memory(self) -> bool:
        return self.allocator == "keep"

    @property
    def quantiser_options(self) -> list[str]:
        return self.quantise.split("+") if self.quantise else []

    @property
    def on_host(self) -> bool:
        """Tell whether it runs on this machine's own cores and memory."""
        return self.device == device_names.HOST

    @property
    def device_kind(self) -> str:
        return device_names.kind(self.device)

    @property
    def on_cuda(self) -> bool:
        return self.device_kind == device_names.GPU

    @property
    def takes_any_gpu(self) -> bool:
        return self.device == device_names.GPU

    def settings(self) -> dict[str, str]:
        """Return the configuration in words, by axis. A minor axis at its default has none."""
        values = {name: getattr(self, name) or "" for name in AXES}
        values["threads"] = words.counted(self.threads or 0, "thread")
        return {
            name: AXES[name].words.format_map(values).strip()
            if name in _ALWAYS_STATED or getattr(self, name) != DEFAULTS[name]
            else ""
            for name in dict.fromkeys([*_ALWAYS_STATED, *AXES])
            if AXES[name].words
        }


AXES: dict[str, Axis] = {name: field.metadata[-1] for name, field in Settings.model_fields.items()}
DEFAULTS = {name: field.default for name, field in Settings.model_fields.items()}
SUITE_KEYS = {name: axis.key or name for name, axis in AXES.items()}
CHANGE_OUTPUTS = ("runtime", "precision", "fuse", "compile")
FOR_TRAINING = ("checkpointing", "optimizer", "accumulate", "train_only")
_ALWAYS_STATED = ("device", "batch_size", "precision", "mode")
