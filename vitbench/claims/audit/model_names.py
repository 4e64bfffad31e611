"""From a paper's name for a model, such as ViT-B/16, to ours or timm's. It never guesses.

Both are brought to one spelling, in which only what a paper may leave out is optional.
"""

import difflib
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from vitbench.claims.audit import printed
from vitbench.claims.audit.printed import Size
from vitbench.schema import names

_INITIALS = {
    **{word: word[0] for word in ("atto", "femto", "pico", "nano", "tiny", "small", "mini")},
    **{word: word[0] for word in ("medium", "base", "big", "large", "huge", "giant", "gigantic")},
    "distilled": "dist",
    "window": "w",
    "plus": "+",
}
#: In order, what papers write and what the libraries do.
_ALIASES = {
    r"⚗": "distilled",
    r"^rsb\W?": "",
    r"^mlp\W?mixer": "mixer",
    r"^swin\W?transformer": "swin",
    r"^effnet": "efficientnet",
    r"^(dinov3\W*)?(cnx|convnext)": "convnext",
    r"^wrn": "wideresnet",
    r"^r\W?(\d+)$": r"resnet\1",
    r"^deit\W?iii": "deit3",
    r"^resmlp\W?s": "resmlp",
    r"^resnest\W?50$": "resnest50d",
    r"^resnest\W?(101|200|269)$": r"resnest\1e",
    r"^mnv(\d)": r"mobilenetv\1",
    r"^mnasnet\W?a1$": "semnasnet",
    r"^mnasnet\W?b1$": "mnasnet",
    r"^(res2net)\W?(50|101)$": r"\1\2 26w 4s",
    r"^(hrnet\W?w\d+)\W?c$": r"\1",
    r"^maxvit\W?(xl|xlarge)$": "maxvit xlarge tf",
    r"^xception$": "legacyxception",
    r"^(dinov[23])\W*(vit.*)": r"\2 \1",
}
_SURNAME = r"(([A-Z]\.|van|von|de[rn]?|d[aiu]|l[ae]) )*[^\W\d][\w'\u2019-]*"
_AUTHORS = rf"{_SURNAME}( et al\.?| (&|and) {_SURNAME})"
# With no "et al.", only its spelling tells Chollet from a method such as ToMe.
_ONE_AUTHOR = r"[A-Z][^\W\dA-Z]+"
_VENUE = "CVPR|ICCV|ECCV|ACCV|BMVC|WACV|ICLR|ICML|NeurIPS|NIPS|AAAI|IJCAI|IJCV|T?PAMI|TMLR|arXiv"
_YEAR = r"(19|20)\d\d[a-z]?"
_WHEN = rf"(({_VENUE}),? ?)?{_YEAR}|({_VENUE}) ?['\u2019]?\d\d"
_WORK = rf"(({_AUTHORS}|{_ONE_AUTHOR}),? ?)?({_WHEN})|{_AUTHORS}"
#: What only says where a row is from. Any other word in brackets may name a variant.
_CITATION = (
    rf"\[[\d,; –-]+\]|[(\[](({_WORK})(; ({_WORK}))*|(?i:ours))[)\]]|\s{_AUTHORS} \({_YEAR}\)|"
    r"\\cite\w*\{[^}]*\}|[*†‡§¶•◦]|^[^\x00-\x7f\w]+|\(?\b(?i:baseline)\)?$"
)
_OPTIONAL = re.compile(r"(patch|p|window)\d+(to\d+)?|\d+x\d+d|100")
_SIZE_AT_THE_END = re.compile(
    r"(.*?)[\s_,-]*([(↑@]*) ?(?<!\d)(\d{2,4}(?: ?[x×] ?\d{2,4})?) ?(²|\^2|px)?\)?"
)


class Match(NamedTuple):
    model: str | None
    #: A size that the name itself states.
    size: Size | None = None
    #: With no model: those that it could mean, or else the nearest names.
    others: tuple[str, ...] = ()
    is_ambiguous: bool = False


def _key(text: str) -> str:
    text = re.sub("|".join(_INITIALS), lambda word: _INITIALS[word[0]], text)
    text = re.sub(r"patch|(?<![a-z])p(?=\d)|(?<![a-z])(t)i(?![a-z])", r"\1", text)
    return re.sub(
        r"[^a-z\d/+]", "", re.sub(r"(?<=\d)[^a-z\d+]+(?=\d)", "/", text.replace("/", " "))
    )


def _key_of_a_label(label: str) -> str:
    text = label.lower().replace("×", "x")
    for pattern, replacement in _ALIASES.items():
        text = re.sub(pattern, replacement, text)
    if regnet := re.fullmatch(r"(regnet[xyz])\W?(\d+(?:\.\d)?) ?([gm])f?", text):
        return f"{regnet[1]}{round(float(regnet[2]) * (10 if regnet[3] == 'g' else 0.01)):03}"
    # A width's multiplier: MobileNetV2 1.4 is mobilenetv2_140.
    return _key(
        re.sub(r"x?(?<!\bm)(\d\.\d\d?)x?", lambda n: f" {round(100 * float(n[1])):03}", text)
    )


def _parts(name: str, side: int | None) -> list[str]:
    parts = re.sub(r"^(g?mixer|gmlp)_([a-z]+)(\d+)", r"\1_\2_patch\3", name).split("_")
    return parts[:-1] if len(parts) > 2 and parts[-1].split("to")[-1] == str(side) else parts


def _keys(parts: list[str]) -> Iterator[str]:
    choices = [(part, "") if _OPTIONAL.fullmatch(part) else (part,) for part in parts]
    return (_key(" ".join(chosen)) for chosen in itertools.product(*choices))


class Catalogue:
    """Our models, and those of timm that we do not have. `timm_sides` is empty without timm."""

    def __init__(self, timm_sides: Mapping[str, list[int]]) -> None:
        self._sides = {name: [names.native_size(name)[0]] for name in names.builtins()}
        self._parts = {ours: _parts(names.timm_name(ours), 224) for ours in self._sides}
        twins = {names.timm_name(ours, side) for ours in self._sides for side in (224, 384, 512)}
        for name in sorted(timm_sides.keys() - twins):
            self._sides[f"timm:{name}"] = timm_sides[name]
            self._parts[f"timm:{name}"] = _parts(name, next(iter(timm_sides[name]), None))
        self._exact = {name: f"timm:{name}" for name in timm_sides}
        self._exact |= {name: name for name in (*self._exact.values(), *names.builtins())}
        self._by_key: dict[str, list[str]] = {}
        for model, parts in self._parts.items():
            own = _keys(_parts(model, None)) if names.family(model) else ()
            for key in {*_keys(parts), *own}:
                self._by_key.setdefault(key, []).append(model)

    def _for_this_size(self, models: list[str], size: Size | None) -> list[str]:
        """Choose among the forms that one model has for several sizes, such as Swin's windows."""

        def shapes(without: str) -> set[tuple[str, ...]]:
            kept = ([p for p in self._parts[m] if not re.match(without, p)] for m in models)
            return set(map(tuple, kept))

        if len(shapes(without=r"window\d")) > 1:
            return models
        side = size[0] if size else names.USUAL_SIZE[0]
        if made_for_it := [model for model in models if self._sides[model][:1] == [side]]:
            return made_for_it
        return models[:1] if size and len(shapes(without="$")) == 1 else models

    def _as_spelled(self, key: str, text: str) -> list[str]:
        """Return a key's models. Mini and Medium share an initial, so a whole word decides."""
        spelled = _INITIALS.keys() & set(re.findall("[a-z]+", text.lower()))
        models = self._by_key[key]
        return [model for model in models if spelled <= set(self._parts[model])] or models

    def likely_sizes(self, model: str) -> list[Size]:
        """Return the sizes that a paper may mean. Those of timm's port from the authors are first."""
        port = model.replace("timm:efficientnet", "timm:tf_efficientnet")
        sides = dict.fromkeys([*self._sides.get(port, ()), *self._sides.get(model, ())])
        return [(side, side) for side in sides]

    def _nearest(self, key: str) -> Iterable[str]:
        longer = (other for other in sorted(self._by_key, key=len) if key and other.startswith(key))
        shorter = (key[:end] for end in range(len(key), 3, -1) if key[:end] in self._by_key)
        keys = [
            *itertools.islice(longer, 3),
            *shorter,
            *difflib.get_close_matches(key, self._by_key, 3, 0.7),
        ]
        return list(dict.fromkeys(model for near in keys for model in self._by_key[near]))[:3]

    def knows(self, label: str) -> bool:
        match = self.match(label)
        return bool(match.model or match.is_ambiguous)

    def match(self, label: str, size: Size | None = None, usual: Size | None = None) -> Match:
        """Find the model that a row names. `size` is the row's, and `usual` is for one that has none."""
        label = re.sub(r"(?i)^(crossvit\W?\d+) ?†", r"\1 dagger", label)  # there it is no footnote
        text = printed.plainly(re.sub(_CITATION, "", printed.without_tex_twins(label))).strip()
        if text in self._exact:
            return Match(self._exact[text])
        key, stated = _key_of_a_label(text), None
        if key not in self._by_key and (ending := _SIZE_AT_THE_END.fullmatch(text)):
            name, sign, sides, unit = ending.groups()
            # A bare number may be a depth or a width.
            if sign or unit or not sides.isdecimal() or int(sides) in range(128, 1025, 16):
                key, stated = _key_of_a_label(name), printed.size_of(sides)
        if key not in self._by_key:
            return Match(None, stated, tuple(self._nearest(key)))
        models = self._for_this_size(self._as_spelled(key, text), size or stated or usual)
        if len(models) > 1:
            return Match(None, stated, tuple(models), is_ambiguous=True)
        return Match(models[0], stated)
