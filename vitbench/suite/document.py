"""YAML as plain data that remembers its lines. Tags build nothing, and aliases are bounded."""

import math
import re
from typing import Any

import yaml

from vitbench.schema.errors import InputError

MOST_BYTES = 1_000_000
MOST_VALUES = 500_000
_MOST_DEPTH = 30
# Under these keys the values go to Python code, so YAML's own types apply. Everywhere else a
# scalar stays text until the schema says what it is: `label: no` is not False.
_TYPED_KEYS = ("args", "keywords")
_TAG = "tag:yaml.org,2002:"

Place = tuple[str | int, ...]


def typed_scalar(text: str) -> Any:
    """Read an unquoted word as a number, a boolean, None or itself."""
    words = {"true": True, "yes": True, "false": False, "no": False, "null": None, "~": None}
    words |= {"on": True, "off": False}
    if re.fullmatch(r"[+-]?\d[\d_]{0,30}", text):
        return int(text.replace("_", ""))
    if re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", text) and math.isfinite(float(text)):
        return float(text)
    return None if text == "None" else words.get(text.lower(), text)


class Document:
    def __init__(self, content: bytes, name: str, *, typed: bool = False) -> None:
        self.name = name
        self._lines: dict[Place, int] = {}
        self._values = 0
        if len(content) > MOST_BYTES:
            raise InputError(f"{name}: a suite may have at most {MOST_BYTES:,} bytes.")
        try:
            root = yaml.compose(content, Loader=yaml.SafeLoader)
        except yaml.MarkedYAMLError as error:
            raise self._syntax_error(error, content) from None
        except yaml.reader.ReaderError as error:
            raise InputError(
                f"{name}: byte {error.position} is not text ({error.reason}). Save it as UTF-8."
            ) from None
        except RecursionError:
            raise InputError(f"{name}: it is nested more than {_MOST_DEPTH} deep.") from None
        self.data = None if root is None else self._plain(root, (), typed)

    def _syntax_error(self, error: yaml.MarkedYAMLError, content: bytes) -> InputError:
        mark = error.problem_mark
        place = f"{self.name}:{mark.line + 1}:{mark.column + 1}" if mark else self.name
        if "\\t" in (error.problem or ""):
            return InputError(f"{place}: there is a tab here. YAML needs spaces.")
        cause = ", ".join(filter(None, [error.context, error.problem]))
        hint = " Put quotes around text that has a colon." if "mapping values" in cause else ""
        if "\u00a0".encode() in content:  # text pasted from a web page
            hint = " The file has no-break spaces: replace them with ordinary ones."
        return InputError(f"{place}: this is not valid YAML: {cause}.{hint}")

    def error(self, place: Place, message: str) -> InputError:
        """Return `message` after the file, the line and the keys.

        Steps not in the file are dropped.
        """
        nearest: Place = ()
        for step in place:
            if (*nearest, step) in self._lines:
                nearest = (*nearest, step)
        path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in nearest)
        where = f":{self._lines[nearest]}: {path.lstrip('.')}" if nearest else ""
        return InputError(f"{self.name}{where}: {message}")

    def _plain(self, node: yaml.Node, place: Place, typed: bool) -> Any:
        self._values += 1
        self._lines.setdefault(place, node.start_mark.line + 1)
        if self._values > MOST_VALUES:
            raise self.error(place[:1], f"aliases expand this file past {MOST_VALUES:,} values.")
        if len(place) > _MOST_DEPTH:
            raise self.error(
                place[:1], f"it contains itself, or is nested over {_MOST_DEPTH} deep."
            )
        if not node.tag.startswith(_TAG) or "python" in node.tag:
            raise self.error(place, f"the tag {node.tag} is not allowed. Put quotes around text.")
        if isinstance(node, yaml.SequenceNode):
            return [self._plain(item, (*place, i), typed) for i, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, place, typed)
        if node.tag == f"{_TAG}null":
            return None
        return (
            typed_scalar(node.value) if typed and not getattr(node, "style", None) else node.value
        )

    def _mapping(self, node: yaml.MappingNode, place: Place, typed: bool) -> dict[str, Any]:
        stated: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key_node, value in node.value:
            if not isinstance(key_node, yaml.ScalarNode):
                raise self.error(place, "a key must be a word, not a list or a mapping.")
            key = key_node.value
            if key_node.tag == f"{_TAG}merge":
                inherited = self._plain(value, (*place, key), typed)
                for mapping in inherited if isinstance(inherited, list) else [inherited]:
                    if not isinstance(mapping, dict):
                        raise self.error(place, "`<<` needs a mapping.")
                    merged = mapping | merged
                continue
            first_line = self._lines.get((*place, key))
            self._lines[*place, key] = key_node.start_mark.line + 1
            if key in stated:
                message = f"the key {key!r} is repeated; it is first on line {first_line}."
                raise self.error((*place, key), message)
            sweeps = key == "over" and "models" in place
            stated[key] = self._plain(value, (*place, key), typed or key in _TYPED_KEYS or sweeps)
        return merged | stated
