"""Lines of Python that build a case's model and prepare its images, without vitbench."""

from pathlib import Path

from vitbench.schema import names
from vitbench.schema.preprocessing import Preprocessing
from vitbench.store import shipped
from vitbench.subject.source import Source
from vitbench.subject.sources import libraries, user_code

_SEED = "torch.manual_seed(0)"
_NO_REPORTS = 'os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"'
#: The copy of `datasets/pixels.py` that is shipped.
PIXELS_FILE = "pixels.py"


def _of_the_user(source: Source, target: str) -> list[str]:
    (place, _, name), case = target.rpartition(":"), source.case
    module = place
    if place.endswith(".py"):
        _, parts = user_code.in_its_package(names.file_of(place, source.folder).resolve())
        module = ".".join(parts)
    keywords = case.args | user_code.size_keyword(user_code.load(target, source.folder), case.size)
    return [
        "import importlib",
        f"build = importlib.import_module({module!r}).{name}",
        _SEED,
        f"model = build({f'**{keywords}' if keywords else ''})",
    ]


def _of_ours(source: Source, name: str) -> list[str]:
    case = source.case
    keywords = f", **{case.args}" if case.args else ""
    lines = [
        "import vitbench_models  # plain torch modules, which need nothing of vitbench",
        *([] if case.weights else [_SEED]),
        f"model = vitbench_models.create({name!r}, {case.size}, {case.attention or 'sdpa'!r}{keywords})",
    ]
    if case.weights == "pretrained":
        weights = str(shipped.timm_weights(name)).removeprefix("timm:")
        state = f"timm.create_model({weights!r}, pretrained=True).state_dict()"
        lines += [_NO_REPORTS, "import timm", f"vitbench_models.load_weights(model, {state})"]
    return lines


def building(source: Source) -> list[str]:
    """Return lines of Python that follow `import torch`, and leave the model in `model`."""
    case, (scheme, target) = source.case, names.split(source.case.model)
    if scheme == "builtin":
        lines = _of_ours(source, target)
    elif scheme == "code":
        lines = _of_the_user(source, target)
    elif scheme == "file":
        file = names.file_of(target, source.folder).resolve()
        lines = [f"model = torch.export.load({str(file)!r}).module()", "model.eval = lambda: model"]
        lines = lines if file.suffix == ".pt2" else [f"model = torch.jit.load({str(file)!r})"]
    else:
        first, *rest = libraries.named(scheme).lines(target, case)
        lines = [_NO_REPORTS, first, *([] if case.weights else [_SEED]), *rest]
    if case.weights not in (None, "pretrained"):
        weights = Path(names.file_of(str(case.weights), source.folder)).resolve()
        lines += [
            "from vitbench_models import load_weights",
            f"load_weights(model, {str(weights)!r})",
        ]
    return lines


def preparing(how: Preprocessing, size: tuple[int, int], channels: int) -> list[str]:
    """Return lines that define `prepare(path)`, which gives a batch of one by scoring's own code."""
    settings = how.model_dump(exclude={"source"})
    for_grey = ".mean()" if channels == 1 else ""
    mean, std = (f"np.float32(HOW.{key}){for_grey}" for key in ("mean", "std"))
    return [
        "import runpy, types",
        "import numpy as np",
        "",
        f"PIXELS = runpy.run_path(str(HERE / {PIXELS_FILE!r}))",
        f"HOW = types.SimpleNamespace(**{settings})",
        "",
        "def prepare(path):",
        f'    image = PIXELS["decode"](Path(path).read_bytes(), grey={channels == 1}, turn=HOW.exif)',
        f'    levels = np.float32(PIXELS["prepare"](image, {size}, HOW)) / 255',
        f"    values = (levels - {mean}) / {std}",
        "    return np.ascontiguousarray(values.transpose(2, 0, 1)[None])",
    ]
