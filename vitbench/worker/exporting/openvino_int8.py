"""NNCF, OpenVINO's quantiser: static throughout."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from torch import Tensor

from vitbench.host import extras
from vitbench.worker.exporting import sensitivity

_NOT_PRODUCTS = [
    "Add",
    "Multiply",
    "Subtract",
    "ReduceMean",
    "AvgPool",
    "MVN",
    "ScaledDotProductAttention",
]


def _names(model: Any, layers: list[sensitivity.Layer]) -> Iterator[str]:
    """Yield these layers' names in OpenVINO, which keeps tensors' names and makes a bias an operator."""
    outputs = {layer.output for layer in layers}
    for op in model.get_ops():
        if op.get_output_size() and outputs & op.output(0).get_names():
            has_bias = op.get_type_name() == "Add"
            yield (op.input_value(0).get_node() if has_bias else op).get_friendly_name()


def _advanced(nncf: Any, options: Collection[str]) -> Any:
    stated, settings = extras.load("nncf.quantization.advanced_parameters"), {}
    if "wide" in options:
        settings["overflow_fix"] = stated.OverflowFix.DISABLE
    if "per-tensor" in options:
        settings["weights_quantization_params"] = stated.QuantizationParameters(per_channel=False)
    if "percentile" in options:
        estimators = extras.load("nncf.quantization.range_estimator").RangeEstimatorParametersSet
        settings["activations_range_estimator_params"] = estimators.MEAN_QUANTILE
    return nncf.AdvancedQuantizationParameters(**settings)


def quantise(
    source: Path, target: Path, batches: list[dict[str, Tensor]], options: Collection[str] = ()
) -> None:
    ov, nncf = extras.load("openvino"), extras.load("nncf")
    model = ov.Core().read_model(source)
    attends = any(
        op.get_type_name() in ("Softmax", "ScaledDotProductAttention") for op in model.get_ops()
    )
    spared = sensitivity.most_sensitive(source, batches) if "sensitive" in options else []
    arrays = [{name: tensor.numpy() for name, tensor in batch.items()} for batch in batches]
    narrow = nncf.quantize(
        model,
        nncf.Dataset(arrays),
        subset_size=len(arrays),
        model_type=nncf.ModelType.TRANSFORMER if attends else None,
        preset=nncf.QuantizationPreset.MIXED if "wide" in options else None,
        ignored_scope=nncf.IgnoredScope(
            names=list(_names(model, spared)),
            types=_NOT_PRODUCTS if "products" in options else [],
            validate=False,
        ),
        advanced_parameters=_advanced(nncf, options),
    )
    ov.save_model(narrow, target, compress_to_fp16=False)
