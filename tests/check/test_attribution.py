"""Why a figure moved."""

import pytest
from helpers import made_up, suite_of

from vitbench.check import attribution
from vitbench.schema.costs import Memory, ModuleCounts

MIB = 2**20


def side(weights, elements, peak):
    module = ModuleCounts(params=weights // 4, weight_bytes=weights, output_shape=(1, elements))
    whole = module.model_copy(update={"output_shape": (1, 10)})
    counts = made_up(suite_of(models="deit_tiny").plan.cases[0]).counts
    memory = Memory(peak_bytes=peak, weight_bytes=weights, input_bytes=0, method="made up")
    return counts.model_copy(update={"by_module": {"": whole, "2": module}}), memory


@pytest.mark.parametrize(
    ("weights", "elements", "said"),
    [
        (91 * MIB, 100, "module 2: +94,371,840 bytes"),
        (4 * MIB, 100, "mostly temporary tensors: changes in modules' weights and outputs explain only 3% of it"),
        (MIB, 200, "mostly temporary tensors: changes in modules' weights and outputs explain none of it"),
        (4 * MIB, 20 * MIB, "mostly activations: module 2 outputs (1, 20971520), not (1, 100)"),
        (41 * MIB, 10 * MIB, "weights and activations: module 2: +41,943,040 bytes; module 2 outputs"),
        (MIB, 100, "temporary tensors: no module's weights or output changed"),
    ],
)  # fmt: skip
def test_a_module_is_blamed_for_memory_only_if_it_explains_most(weights, elements, said):
    (before, old), (after, new) = side(MIB, 100, 10 * MIB), side(weights, elements, 110 * MIB)
    assert attribution.of_peak(before, after, old, new, batch_size=1).startswith(said)


def test_a_numbered_module_does_not_read_as_a_figure():
    before, after = (side(weights, 1, 1)[0] for weights in (4, 65_540))
    assert attribution.of_count(before, after, "params") == "module 2: +16,384 parameters"
