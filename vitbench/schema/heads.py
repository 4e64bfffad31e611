"""A dense head on a backbone, as a case holds it."""

from vitbench.schema.axes import Frozen
from vitbench_models.specs import HEADS

ADE20K_CLASSES = 150


class Head(Frozen):
    name: str
    classes: int
    channels: int
    auxiliary: bool

    def describe(self) -> str:
        """Return its name, and whatever is not as usual."""
        usual, parts = HEADS.get(self.name), []
        if self.classes != ADE20K_CLASSES:
            parts.append(f"{self.classes} classes")
        if usual and self.channels != usual.channels:
            parts.append(f"{self.channels} channels")
        if usual and self.auxiliary != usual.auxiliary:
            parts.append("auxiliary head" if self.auxiliary else "no auxiliary head")
        return f"{self.name} ({', '.join(parts)})" if parts else self.name

    def auxiliary_counted(self, mode: str) -> str:
        if not self.auxiliary:
            return "none"
        return "in parameters and MACs" if mode == "train" else "in parameters only"
