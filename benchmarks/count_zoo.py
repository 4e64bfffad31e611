"""Counts other libraries' models, and compares each count with torch's FlopCounterMode.

    python benchmarks/count_zoo.py [timm] [torchvision] [hf]

FlopCounterMode runs the same class on the same inputs, with math attention. A quantised model is
compared with its float twin. Exits 1 if a model crashes, or differs for no known reason unmarked.
"""

import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import timm
import torchvision
import transformers
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode, flop_registry

from vitbench.counting import counts
from vitbench.counting.tracing import Trace
from vitbench.schema import errors
from vitbench.subject import seeding
from vitbench.subject.given import source_of
from vitbench.subject.inside import holdings
from vitbench.subject.source import Source

_CLASSIFIERS = (
    "ViT DeiT Beit Swin Swinv2 ConvNext ConvNextV2 ResNet RegNet Bit Cvt Dinov2 Dinov2WithRegisters "
    "FocalNet Hiera IJepa Levit MobileNetV1 MobileNetV2 MobileViT MobileViTV2 PoolFormer Pvt PvtV2 "
    "Segformer SwiftFormer EfficientNet Data2VecVision ViTMSN CLIP Siglip"
)
_HF_CLASSES = (
    *(f"{family}ForImageClassification" for family in _CLASSIFIERS.split()),
    *("SegformerForSemanticSegmentation", "MobileViTForSemanticSegmentation"),
    *("MobileNetV2ForSemanticSegmentation", "UperNetForSemanticSegmentation"),
    *("DPTForSemanticSegmentation", "Mask2FormerForUniversalSegmentation"),
    *("DetrForObjectDetection", "ConditionalDetrForObjectDetection", "YolosForObjectDetection"),
    *("DeformableDetrForObjectDetection", "RTDetrForObjectDetection"),
    *("DPTForDepthEstimation", "GLPNForDepthEstimation", "DepthAnythingForDepthEstimation"),
    *("VideoMAEForVideoClassification", "TimesformerForVideoClassification"),
    *("VivitForVideoClassification", "ViTMAEForPreTraining", "SwinForMaskedImageModeling"),
    *(
        "CLIPModel",
        "CLIPVisionModelWithProjection",
        "SiglipModel",
        "Swin2SRForImageSuperResolution",
    ),
)


class Entry(NamedTuple):
    label: str
    name: str
    size: Any = "native"
    args: dict[str, Any] = {}


def timm_models() -> Iterator[Entry]:
    """A small member of each family."""
    for family in timm.list_modules():
        names = timm.list_models(module=family)
        small = [n for n in names if any(w in n for w in ("tiny", "small", "nano", "18", "b0"))]
        for name in (small or names)[:1]:
            yield Entry(name, f"timm:{name}", "native" if timm.get_pretrained_cfg(name) else 224)


def torchvision_models() -> Iterator[Entry]:
    for name in torchvision.models.list_models():
        args = {"quantize": True} if name.startswith("quantized_") else {}
        yield Entry(name, f"torchvision:{name}", 256 if "raft" in name else "native", args)


def hf_models() -> Iterator[Entry]:
    """Each from its default config."""
    for name in _HF_CLASSES:
        config = getattr(transformers, name).config_class(architectures=[name])
        with tempfile.TemporaryDirectory() as folder:
            config.save_pretrained(folder)
            yield Entry(name, f"hf:{folder}", 64 if "Swin2SR" in name else None)


def macs_by_operator(source: Source, device: str) -> tuple[Counter[str], Counter[str]]:
    """FlopCounterMode's, and ours for the operators for which it has no formula."""
    with counts.disposable(source, device) as subject, counts.plain_kernels(subject.model):
        model, inputs = subject.model, subject.inputs(1, device)
        holdings.set_mode(model, training=False)
        model.requires_grad_(False)
        seeding.seed()
        with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as theirs:
            inputs.feed(model)
        seeding.seed()
        with sdpa_kernel(SDPBackend.MATH), (trace := Trace(model)).watching(inputs.tensors()):
            inputs.feed(model)
    known, unknown = {str(operator) for operator in flop_registry}, Counter[str]()
    for work in trace.work:
        if (operator := work.operator.replace("::", ".")) not in known and work.macs:
            unknown[operator] += work.macs
    flops = theirs.get_flop_counts().get("Global", {})
    return Counter({str(operator): count // 2 for operator, count in flops.items()}), unknown


def their_macs(source: Source) -> tuple[Counter[str], Counter[str]]:
    with suppress(Exception):  # some models need values to run
        return macs_by_operator(source, "meta")
    return macs_by_operator(source, "cpu")


def judge(entry: Entry) -> tuple[str, str]:
    """The total that this model belongs to, and why."""
    try:
        ours = counts.count(source_of(entry.name, entry.size, entry.args)).counts
    except Exception as error:
        return "crashed", errors.summary(error)
    theirs, unknown = their_macs(source_of(entry.name, entry.size, {}))
    gap = ours.macs - theirs.total()
    if marks := [mark.text for mark in ours.every_mark if "macs" in mark.metrics]:
        return "marked", f"{'; '.join(marks)} ({gap:+,} MACs)"
    if gap == 0:
        return "equal", ""
    if gap == unknown.total():
        return "explained", f"FlopCounterMode has no formula for {', '.join(unknown)} ({gap:+,})"
    return "unexplained", f"{ours.macs:,} MACs against {theirs.total():,}"


def main(asked: list[str]) -> bool:
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    libraries = {"timm": timm_models, "torchvision": torchvision_models, "hf": hf_models}
    failed = False
    for library in asked or libraries:
        totals: Counter[str] = Counter()
        for entry in libraries[library]():
            verdict, why = judge(entry)
            totals[verdict] += 1
            if why:
                print(f"{library}:{entry.label}: {verdict}: {why}", flush=True)
        print(f"{library}: {totals.total()} models, {dict(totals)}", flush=True)
        failed |= bool(totals["crashed"] or totals["unexplained"])
    return failed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
