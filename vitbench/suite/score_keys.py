"""A model's `scores`: figures that the user supplies, and vitbench never measures."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator

from vitbench.schema import spellings
from vitbench.schema.metrics import METRICS, SCORED

_STATED = re.compile(r"(↓|\b(?:lower|smaller) is better\b)|↑|\b(?:higher|larger) is better\b", re.I)
_HIGHER = re.compile(
    r"top\d+|acc(uracy|uracies)?\d*|[mb]?(iou|acc|dice)|(m|box|mask|bbox|segm)?a[pr](\d+|[bkmsl]|box|mask)?"
    r"|f\d|fscore|(roc|pr)?auc|au(roc|prc?)|psnr|(ms)?ssim|recall|precision|sensitivity|specificity"
    r"|[prs]q|r\d+|mrr|ndcg\d*|bleu\d*|cider|rouge\w?|meteor|knn|mcc|kappa|nmi|[hm]ota|idf1|pck\w?"
    r"|nds|vmaf|[sp][rl]cc|fps"
)
_LOWER = re.compile(
    r"s?fid|kid|fvd|lpips|dists|niqe|brisque|n?mae|r?msl?e|absrel|sqrel|silog|m?ce"
    r"|ece|nll|brier|perplexity|ppl|bpd|bpp|[wce]er|a?epe|fpr\d*|fnr|hd\d*|hausdorff|chamfer|mpjpe|nme"
    r"|latency|time|hours|cost"
)
#: Of whatever else the name has, as in "top-1 error".
_A_SHORTFALL = re.compile("err(ors?)?|loss|drop")
#: With one of these, a name is of something else than the score that it mentions.
_NEITHER = re.compile("gap|delta|diff(erence)?|change|std(dev)?|sd|var(iance)?|rank|free")
_TAKEN = ("size", "batch_size", "published_top1", "model", "group")


def is_stated(name: str) -> bool:
    return bool(_STATED.search(name))


def higher_is_better(name: str) -> bool | None:
    """Tell a score's direction from its name's sign or well-known words, or return None."""
    if stated := _STATED.search(name):
        return not stated[1]
    joined = re.sub(r"(?<=[a-z])[-_ @]+(?=\d)", "", name.casefold())  # top-1, AP@50
    for text in (re.sub(r"\(.*?\)| (with|without|on|using|after) .*", " ", joined), joined):
        parts = re.findall("[a-z0-9]+", text)
        parts += [re.sub(r"\d+k?$", "", part) for part in parts]
        higher, lower = (any(map(kind.fullmatch, parts)) for kind in (_HIGHER, _LOWER))
        if any(map(_NEITHER.fullmatch, parts)) or re.match(r"\W*1(00)?\s*[-−–]", text):
            return None
        if any(map(_A_SHORTFALL.fullmatch, parts)):
            return False
        if higher or lower:
            return higher if higher != lower else None
    return None


def how_to_state(name: str) -> str:
    return f"Nothing says whether a higher {name} is better. End its name with ↑ or ↓, or `(higher is better)`."


def key(name: str) -> str:
    """Return what spellings of one name have in common: `Top-1 (%)` is `top1`."""
    return re.sub(r"\W|_", "", _STATED.sub("", name).casefold())


def check_name(name: str) -> None:
    if not key(name) or spellings.is_number(name):
        raise ValueError(f"{name!r} is not a name for a score. Write decimals with a point: 81.9.")
    # Stored runs may have a score called `Top-1 drop`, and it stays theirs.
    if key(name) in map(key, (*METRICS.keys() - SCORED, *_TAKEN)):
        raise ValueError(f"{name!r} is one of vitbench's own columns. Call it 'reported {name}'.")


def _parse(given: Any) -> dict[str, tuple[float | None, ...]]:
    if not isinstance(given, Mapping):
        raise ValueError(f"give each score a name, as in {{top1: 81.9}}, not {given!r:.80}.")
    scores = {}
    for name, typed in given.items():
        check_name(name)
        scores[name] = tuple(
            None if value is None else spellings.parse_number(str(value), _mark(str(value)))
            for value in (typed if isinstance(typed, list | tuple) else [typed])
        )
    if len(set(map(key, scores))) < len(scores):
        raise ValueError(f"two of {', '.join(scores)} are spellings of one name.")
    return scores


def _mark(text: str) -> str | None:
    """Return a number's decimal mark, if it is known.

    In YAML a point is one, and a comma may be either.
    """
    return "." if "." in text else None


_Typed = float | str | None
Scores = Annotated[
    dict[str, tuple[float | None, ...]],
    PlainValidator(_parse, json_schema_input_type=dict[str, _Typed | list[_Typed]]),
    PlainSerializer(lambda scores: {name: list(values) for name, values in scores.items()}),
]
