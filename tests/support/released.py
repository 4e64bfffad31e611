"""Lists the public surface. tests/data/public_v*.json are its output at each release."""

import dataclasses
import inspect
import json

import typer

import vitbench
import vitbench_models
from vitbench.cli import app
from vitbench_models import attention, distillation


def _callable(name, function):
    parameters = inspect.signature(function).parameters.values()
    for place, each in enumerate(parameters):
        if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL):
            position = "" if each.kind is each.KEYWORD_ONLY else f" at {place}"
            default = "" if each.default is each.empty else f" = {each.default!r}"
            yield f"{name}({each.name}{position}{default})"


def _python():
    masks = attention.masks
    for module in (vitbench, vitbench_models, attention, masks, distillation):
        own = [
            n for n, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__
        ]
        for name in getattr(module, "__all__", [n for n in own if n[0] != "_"]):
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            yield path
            if inspect.isfunction(value):
                yield from _callable(path, value)
            elif inspect.isclass(value):
                for key, member in inspect.getmembers(value, inspect.isfunction):
                    ours = member.__module__.startswith("vitbench") or dataclasses.is_dataclass(
                        value
                    )
                    if ours and (key == "__init__" or key[0] != "_") and key != "train":
                        yield from _callable(f"{path}.{key}", member)
    yield from (f"model {name}" for name in vitbench_models.names())
    counts = vitbench.count("mixer_s32", 32)
    yield from (
        f"counts.{name}" for name in [*type(counts).model_fields, "flops"] if hasattr(counts, name)
    )


def _commands():
    for name, command in typer.main.get_command(app).commands.items():
        yield f"vitbench {name}"
        for parameter in command.params:
            yield from (f"vitbench {name} {flag}" for flag in parameter.opts if flag[0] == "-")


def _words(node):
    if isinstance(node, dict):
        yield from node.get("enum", ())
        yield from _words(list(node.values()))
    elif isinstance(node, list):
        for item in node:
            yield from _words(item)


def surface(schema):
    keys = [
        f"suite {title}.{key}{word and f': {word}'}"
        for title, section in {"": schema, **schema["$defs"]}.items()
        for key, field in section.get("properties", {}).items()
        for word in ["", *_words(field)]
    ]
    return sorted({*_python(), *_commands(), *keys})


if __name__ == "__main__":
    from pathlib import Path

    print(json.dumps(surface(json.loads(Path("docs/suite.schema.json").read_text())), indent=0))
