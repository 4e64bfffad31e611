"""ConvMixer's variants."""

from vitbench_models.specs import Config, Entry, SizeRule, pair


def _size_rule(config: Config) -> SizeRule:
    return SizeRule((1, 1), pair(config["patch"]), "It needs one whole patch")


def _convmixer(width: int, depth: int, kernel: int, patch: int, activation: str) -> Entry:
    sizes = {"width": width, "depth": depth, "kernel": kernel, "patch": patch}
    config = {**sizes, "activation": activation}
    return Entry("ConvMixer", "convmixer.model:ConvMixer", config, _size_rule)


VARIANTS = {
    "convmixer_768_32": _convmixer(768, 32, 7, 7, "relu"),
    "convmixer_1024_20": _convmixer(1024, 20, 9, 14, "gelu"),
    "convmixer_1536_20": _convmixer(1536, 20, 9, 7, "gelu"),
}
