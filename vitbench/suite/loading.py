"""Finds a suite, validates it, and turns each problem into a message that says where it is."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from vitbench.host import paths
from vitbench.schema import names, words
from vitbench.schema.case import Plan
from vitbench.schema.errors import InputError, did_you_mean
from vitbench.schema.sections import BadKey
from vitbench.suite import ablations, planning
from vitbench.suite.document import MOST_BYTES, Document, Place
from vitbench.suite.keys import Suite

Blame = Callable[[Place, str], InputError]
_PACKAGE = Path(__file__).parent.parent


@dataclass(frozen=True)
class LoadedSuite:
    suite: Suite
    plan: Plan
    file: Path | None = None

    @property
    def is_complete(self) -> bool:
        """Tell whether it has no wildcard or native size that only a library could settle."""
        return not any(
            c.size == names.NATIVE or names.is_wildcard(c.model) for c in self.plan.cases
        )

    @property
    def folder(self) -> Path:
        """Return where the files that the suite names are looked for."""
        return self.file.parent if self.file else Path.cwd()


def builtin_suites() -> dict[str, Path]:
    """Find the shipped suites. A wheel has them inside the package, and a checkout beside it."""
    folder = _PACKAGE / "suites" if (_PACKAGE / "suites").is_dir() else _PACKAGE.parent / "suites"
    return {file.stem: file for file in sorted(folder.glob("*.yaml"))}


def located(given: str | Path) -> Path:
    path, builtin = Path(given).expanduser(), builtin_suites()
    if path.exists() and not path.is_dir():
        return path
    if str(given) in builtin:
        return builtin[str(given)]
    # The README's command works outside a checkout too. Other missing files are never replaced.
    if path == Path("suites/complexity.yaml") and not path.parent.exists():
        return builtin["complexity"]
    nearby = [str(file) for file in path.parent.glob("*.y*ml")]
    hint = (
        did_you_mean(str(given), nearby)
        or did_you_mean(path.stem, builtin)
        or " `vitbench list` shows the built-in ones."
    )
    raise InputError(f"There is no suite {given}.{hint}")


def _explained(problem: Any) -> tuple[Place, str]:
    place, cause = tuple(problem["loc"]), problem.get("ctx", {}).get("error")
    if cause is not None:
        return place + getattr(cause, "path", ()), str(cause)
    if problem["type"] == "missing":
        return place, f"the key {place[-1]!r} is missing or empty."
    if problem["type"] == "float_parsing":
        return place, f"{problem['input']!r:.80} is not a number. Write one as 110000 or 0.11e6."
    if problem["type"] == "too_short":
        return place, "this list is empty or too short."
    if problem["type"] in ("model_type", "model_attributes_type", "dict_type"):
        return place, f"expected keys with values, not {problem['input']!r:.80}."
    return place, f"{problem['msg']}, not {problem['input']!r:.80}."


def _validated(data: Mapping[str, Any], error: Blame) -> Suite:
    try:
        return Suite.model_validate(data)
    except ValidationError as failure:
        # Of the attempts on a union, the one that raised our own message says the most.
        problems = failure.errors()
        best = next((p for p in problems if p["type"] == "value_error"), problems[0])
        raise error(*_explained(best)) from None


def _planned(suite: Suite, error: Blame, file: Path | None = None) -> LoadedSuite:
    try:
        planning.check_names(suite)
        suite = ablations.expanded(suite)
        planning.check_references(suite)
        return LoadedSuite(suite, planning.plan(suite), file)
    except BadKey as failure:
        raise error(failure.path, str(failure)) from None


def of_keys(data: Mapping[str, Any]) -> LoadedSuite:
    """Return the suite that flags or arguments stand for."""
    return _planned(_validated(data, _flag_error), _flag_error)


def _flag_error(place: Place, message: str) -> InputError:
    return InputError(f"{place[0]}: {message}" if place else message)


def load(
    given: str | Path,
    overrides: Mapping[str, Any] | None = None,
    upgrade: Callable[[dict[str, Any]], dict[str, Any]] = dict,
) -> LoadedSuite:
    """Read a path or a built-in name. `overrides` replace its keys, or keys of its sections.

    `upgrade` is applied to its keys first. That is for an earlier commit's, which nobody can edit.
    """
    path = located(given)
    try:
        with path.open("rb") as file:
            document = Document(file.read(MOST_BYTES + 1), str(path))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if not isinstance(document.data, dict):
        raise document.error((), "a suite is a mapping with at least `models: [swin_tiny]`.")
    # Keys that start with `x-` or `_` are places to keep anchors.
    data = {key: value for key, value in document.data.items() if not key.startswith(("x-", "_"))}
    data = words.in_every_text(data, paths.followed)
    data = {"name": path.stem} | upgrade(data)
    suite = _validated(data, document.error)
    if overrides:
        data = suite.model_dump(mode="json", exclude_none=True, exclude_unset=True)
        for key, value in overrides.items():
            data[key] = data.get(key, {}) | value if isinstance(value, dict) else value
        if "path" in overrides.get("dataset", ()):  # which is there to be scored on
            data["metrics"] = [*dict.fromkeys([*data.get("metrics", suite.metrics), "accuracy"])]
        suite = _validated(data, _flag_error)
    return _planned(suite, document.error, path.parent.resolve() / path.name)
