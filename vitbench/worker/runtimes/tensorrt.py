"""ONNX Runtime, on its TensorRT provider."""

from collections.abc import Iterator
from pathlib import Path

from vitbench.schema.case import Case
from vitbench.schema.device_names import GPU
from vitbench.schema.tuning import Offer
from vitbench.subject.subject import Subject
from vitbench.worker import runtimes
from vitbench.worker.devices import Device
from vitbench.worker.exporting import graphs
from vitbench.worker.exporting.files import Exported
from vitbench.worker.runtimes import Loading, Workload, onnxruntime
from vitbench_models import UnsupportedError

check = onnxruntime.check
_PROVIDER = "TensorrtExecutionProvider"


def export(subject: Subject, case: Case, batch: int) -> Exported:
    if not case.on_cuda:
        raise UnsupportedError("tensorrt needs an NVIDIA GPU.")
    # TensorRT uses TF32 for float32, and this provider has no option to stop it.
    runtimes.refuse_torch_settings(case, "tf32", "fp16")
    return graphs.onnx(subject, batch)


def offers(device_kind: str) -> Iterator[Offer | str]:
    if device_kind != GPU:
        return
    if _PROVIDER in onnxruntime.ort.get_available_providers():
        yield Offer({"precision": "fp16", "cast": "autocast"}, is_slow_to_build=True)
    else:
        yield f"ONNX Runtime has no {_PROVIDER}. Install onnxruntime-gpu and TensorRT."


def lines(loading: Loading) -> list[str]:
    return onnxruntime.lines(
        loading, [(_PROVIDER, {"trt_fp16_enable": loading.case.precision == "fp16"})]
    )


def prepare(subject: Subject, case: Case, batch: int, device: Device) -> Workload:
    exported, cuda = export(subject, case, batch), onnxruntime.cuda_provider(case, device)
    engines = Path(f"{subject.exports}/tensorrt-{case.precision}-{batch}")
    engines.mkdir(parents=True, exist_ok=True)
    options = {
        "device_id": cuda[1]["device_id"],
        "user_compute_stream": cuda[1]["user_compute_stream"],
        "trt_fp16_enable": case.precision == "fp16",
        # Building an engine takes minutes, and each round's process would do it again.
        "trt_engine_cache_enable": True,
        "trt_engine_cache_path": str(engines),
    }
    providers = [(_PROVIDER, options), cuda, (onnxruntime.CPU, {})]
    return onnxruntime.served(subject, exported, batch, device, providers)
