"""What `doctor` says of one thing."""

from typing import Literal, NamedTuple


class Diagnosis(NamedTuple):
    subject: str
    #: A `problem` gives wrong or marked figures, or none. A `note` only limits what can be measured.
    level: Literal["ok", "note", "problem"]
    finding: str
    advice: str | None = None
