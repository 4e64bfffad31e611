"""Lines of Python that build a case's model and prepare its images, without vitbench."""

import math
from pathlib import Path

from vitbench.published import accuracy
from vitbench.schema import names
from vitbench.schema.preprocessing import Preprocessing
from vitbench.sources import Source, libraries, user_code

_SEED = "torch.manual_seed(0)"


def _of_the_user(source: Source, target: str) -> list[str]:
    (place, _, name), case = target.rpartition(":"), source.case
    root, module = source.folder.resolve(), place
    if place.endswith(".py"):
        root, parts = user_code.in_its_package(names.file_of(place, source.folder).resolve())
        module = ".".join(parts)
    keywords = case.args | user_code.size_keyword(user_code.load(target, source.folder), case.size)
    return [
        "import importlib, sys",
        f"sys.path.insert(0, {str(root)!r})",
        f"build = importlib.import_module({module!r}).{name}",
        _SEED,
        f"model = build({f'**{keywords}' if keywords else ''})",
    ]


def _of_ours(source: Source, name: str) -> list[str]:
    case = source.case
    keywords = f", **{case.args}" if case.args else ""
    found = [
        "import vitbench_models  # plain torch modules, which need nothing of vitbench",
        *([] if case.weights else [_SEED]),
        f"model = vitbench_models.create({name!r}, {case.size}, {case.attention or 'sdpa'!r}{keywords})",
    ]
    if case.weights == "pretrained":
        weights = str(accuracy.timm_weights(name)).removeprefix("timm:")
        state = f"timm.create_model({weights!r}, pretrained=True).state_dict()"
        found += ["import timm", f"vitbench_models.load_weights(model, {state})"]
    return found


def building(source: Source) -> list[str]:
    """They follow `import torch`, and leave it in `model`."""
    case, (scheme, target) = source.case, names.split(source.case.model)
    if scheme == "builtin":
        found = _of_ours(source, target)
    elif scheme == "code":
        found = _of_the_user(source, target)
    elif scheme == "file":
        file = names.file_of(target, source.folder).resolve()
        found = [f"model = torch.export.load({str(file)!r}).module()", "model.eval = lambda: model"]
        found = found if file.suffix == ".pt2" else [f"model = torch.jit.load({str(file)!r})"]
    else:
        first, *rest = libraries.named(scheme).lines(target, case)
        found = [first, *([] if case.weights else [_SEED]), *rest]
    if case.weights not in (None, "pretrained"):
        weights = Path(names.file_of(str(case.weights), source.folder)).resolve()
        found += [
            "from vitbench_models import load_weights",
            f"load_weights(model, {str(weights)!r})",
        ]
    return found


def preparing(how: Preprocessing, size: tuple[int, int]) -> list[str]:
    """They define `prepare(path)`, which gives a batch of one. None for a border."""
    (rows, columns), (tall, wide) = size, (math.floor(side / how.crop_fraction) for side in size)
    if how.crop_mode == "border":
        return []
    sides = f"{wide}, {tall}"
    if how.crop_mode == "center" and tall == wide:
        sides = f"(int({wide} * side / min(image.size)) for side in image.size)"
    elif how.crop_mode == "center":
        sides = f"(round(side / min(image.width / {wide}, image.height / {tall})) for side in image.size)"
    half = "({} - {}) // 2" if how.rounds_down else "round(({} - {}) / 2)"
    channels = "[..., ::-1]" if how.channels == "bgr" else ""
    return [
        "import numpy as np",
        "from PIL import Image",
        "",
        "def prepare(path):",
        '    image = Image.open(path).convert("RGB")',
        f"    width, height = {sides}",
        f"    left, top = {half.format('width', columns)}, {half.format('height', rows)}",
        f"    image = image.resize((width, height), Image.{how.interpolation.upper()})",
        f"    pixels = np.float32(image)[top : top + {rows}, left : left + {columns}]{channels} / 255",
        f"    pixels = (pixels - np.float32({how.mean})) / np.float32({how.std})",
        "    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None])",
    ]
