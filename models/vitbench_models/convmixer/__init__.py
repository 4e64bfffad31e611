"""ConvMixer's variants."""

from vitbench_models.specs import Config, Entry, SizeRule, pair


def _size_rule(config: Config) -> SizeRule:
    return SizeRule((1, 1), pair(config["patch"]), "It needs one whole patch")


def _convmixer(
    width: int, depth: int, kernel: int, patch: int, activation: str, timm_name: str | None = None
) -> Entry:
    sizes = {"width": width, "depth": depth, "kernel": kernel, "patch": patch}
    return Entry(
        "ConvMixer",
        "convmixer.model:ConvMixer",
        {**sizes, "activation": activation},
        _size_rule,
        has_attention=False,
        timm_name=timm_name,
        crop_fraction=0.96,
        plot_style=("#000000", "h"),
    )


VARIANTS = {
    "convmixer_768_32": _convmixer(768, 32, 7, 7, "relu"),
    "convmixer_1024_20": _convmixer(1024, 20, 9, 14, "gelu", "convmixer_1024_20_ks9_p14"),
    "convmixer_1536_20": _convmixer(1536, 20, 9, 7, "gelu"),
}
