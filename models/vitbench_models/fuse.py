"""What a deployer does to any model before inference: merge its branches and fold its norms."""

import copy
import inspect
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import is_dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import fusion, parametrize
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from vitbench_models.specs import UnsupportedError

#: What libraries call the method by which a block merges its branches.
MERGING_METHODS = (
    *("reparameterize", "re_parameterize", "reparam", "structural_reparam", "merge_kernel"),
    *("switch_to_deploy", "convert_to_deploy", "fuse_repvgg_block", "fuse_convs"),
)
_TRANSPOSED = (nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d)
_LAYERS = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d, *_TRANSPOSED)
_PRODUCTS = {"linear", *(f"conv{kind}{n}d" for kind in ("", "_transpose") for n in (1, 2, 3))}
_METADATA = {"__get__", "size", "dim", "numel", "stride", "is_contiguous"}
# Known by the class that defines `forward`, so that timm and torchvision need not be imported.
_NORMS = {"_BatchNorm.forward", "SyncBatchNorm.forward", "FrozenBatchNorm2d.forward"}
_ACTIVATED_NORMS = {"BatchNormAct2d.forward", "FrozenBatchNormAct2d.forward"}


def fuse(
    model: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any] | None = None
) -> tuple[nn.Module, list[str]]:
    """A deployed copy of `model`, and what was done; `model` itself if nothing applies.

    What is safe is seen by running it on `args` and `kwargs`. Raises UnsupportedError if the
    copy's outputs then differ.
    """
    if model.training:
        raise ValueError("Only a model in evaluation mode can be fused. Call model.eval() first.")

    def run(module: nn.Module) -> list[Tensor]:
        own_args, own_kwargs = copy.deepcopy((args, kwargs or {}))  # a model may edit its inputs
        with torch.random.fork_rng(devices=[]):
            return list(_tensors(module(*own_args, **own_kwargs)))

    with torch.no_grad():
        expected = run(model)
        try:
            fused = copy.deepcopy(model)
            # A whole model's method only visits its blocks, unless they have none of their own.
            blocks = _reparameterise_blocks(fused)
            if not blocks:
                fused, blocks = _reparameterised(fused)
            folded = _fold_norms(fused.eval(), run)
            outputs = run(fused) if blocks or folded else expected
        except (AttributeError, RuntimeError, TypeError) as error:
            raise UnsupportedError(f"{type(model).__name__} cannot be fused: {error}") from error
    _check_agreement(outputs, expected)
    done = [f"re-parameterised {_counted(blocks, 'block')}"] if blocks else []
    done += [f"folded {_counted(n, 'batch norm')} into {kind}" for kind, n in folded.items()]
    return (fused if done else model), done


def parallel_branches(
    model: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any] | None = None
) -> int:
    """How often it adds up two convolutions of one input, which a deployed form would have as one."""
    with torch.no_grad(), torch.random.fork_rng(devices=[]), _Branches() as seen:
        model(*args, **kwargs or {})
    return seen.sums


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def _tensors(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _tensors(item)
    elif isinstance(value, Mapping):
        yield from _tensors(list(value.values()))
    elif is_dataclass(value):
        yield from _tensors([getattr(value, name) for name in value.__dataclass_fields__])


def _check_agreement(outputs: list[Tensor], expected: list[Tensor]) -> None:
    if not expected or [out.shape for out in outputs] != [out.shape for out in expected]:
        raise UnsupportedError("The fused model's outputs cannot be compared with the original's.")
    for new, old in zip(outputs, expected, strict=True):
        # The floor leaves room for a GPU's TF32 convolutions.
        share = max(5e-3, 16 * torch.finfo(old.dtype).eps) if old.is_floating_point() else 0
        new, old = new.double(), old.double()
        largest = float(old.nan_to_num(0, 0, 0).abs().max()) if old.numel() else 0.0
        if not torch.allclose(new, old, rtol=0, atol=share * largest, equal_nan=True):
            raise UnsupportedError(
                f"Fusing changed an output by {(new - old).abs().max():.3g}, where its largest "
                f"value is {largest:.3g}. Run this model unfused."
            )


def _reparameterised(block: nn.Module) -> tuple[nn.Module, int]:
    """`block` after its own method, which edits it or returns a new one, and 1 if that acted."""
    for name in ("fuse", *MERGING_METHODS):
        method: Any = getattr(type(block), name, None)
        if not inspect.isfunction(method):
            continue
        try:
            inspect.signature(method).bind(block)
        except TypeError:  # it needs arguments, so it is something else of that name
            continue
        keys, like = list(block.state_dict()), next(block.parameters(), torch.empty(0))
        result = method(block)
        if isinstance(result, nn.Module) and result is not block:
            return result.to(like), 1  # libraries build it on the CPU in float32
        return block, int(list(block.state_dict()) != keys)
    return block, 0


def _reparameterise_blocks(parent: nn.Module) -> int:
    count = 0
    for name, child in list(parent.named_children()):
        block, changed = _reparameterised(child)
        if block is not child:
            setattr(parent, name, block)
        count += changed + _reparameterise_blocks(block)
    return count


def _is_untouched(module: nn.Module) -> bool:
    hooked = module._forward_hooks or module._forward_pre_hooks
    return not (hooked or "forward" in vars(module) or parametrize.is_parametrized(module))


def _is_norm(module: nn.Module) -> bool:
    has_statistics = getattr(module, "running_var", None) is not None
    return has_statistics and type(module).forward.__qualname__ in _NORMS | _ACTIVATED_NORMS


class _Flow(TorchFunctionMode):
    """Sees which layers feed which norms, and whose outputs or weights anything else reads."""

    def __init__(self, model: nn.Module) -> None:
        self.owner: dict[int, nn.Module] = {}
        self.maker = WeakIdKeyDictionary()
        self.pairs: dict[tuple[Any, Any], None] = {}
        self.unsafe: set[Any] = {part for part in model.modules() if not _is_untouched(part)}
        self.in_norm = False
        for part in model.modules():
            for tensor in [*part.parameters(recurse=False), *part.buffers(recurse=False)]:
                if self.owner.setdefault(id(tensor), part) is not part:
                    self.unsafe |= {part, self.owner[id(tensor)]}

    def enter_norm(self, norm: nn.Module, args: tuple[Tensor, ...]) -> None:
        self.pairs[self.maker.get(args[0]) if args else None, norm] = None
        self.in_norm = True

    def leave_norm(self, *_: Any) -> None:
        self.in_norm = False

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        result, name = func(*args, **kwargs or {}), getattr(func, "__name__", "")
        if self.in_norm or (name in _METADATA and not isinstance(result, Tensor)):
            return result
        layer = self.owner.get(id(args[1])) if name in _PRODUCTS and len(args) > 2 else None
        # With as many axes as the weight, the output has its channels where a norm expects them.
        if isinstance(layer, _LAYERS) and args[2] is layer.bias and result.ndim == args[1].ndim:
            self.maker[result] = layer
            args = args[:1]
        for tensor in _tensors((args, kwargs)):
            self.unsafe |= {self.maker.get(tensor), self.owner.get(id(tensor))}
        return result


class _Branches(TorchFunctionMode):
    """Follows each convolution's output through norms and sums, which keep it linear in its input."""

    def __init__(self) -> None:
        self.sums = 0
        self.input_of = WeakIdKeyDictionary()

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        result, name = func(*args, **kwargs or {}), getattr(func, "__name__", "").strip("_")
        sources = [
            self.input_of.get(operand) for operand in args[:2] if isinstance(operand, Tensor)
        ]
        known = [source for source in sources if source is not None]
        if name in _PRODUCTS - {"linear"} and args:
            self.input_of[result] = args[0]
        elif known and name in ("add", "iadd", "radd", "batch_norm"):
            self.sums += len(known) == 2 and known[0] is known[1]
            self.input_of[result] = known[0]
        elif isinstance(result, Tensor):  # such as an activation that works in place
            self.input_of.pop(result, None)
        return result


def _safe_pairs(model: nn.Module, run: Callable[[nn.Module], object]) -> list[tuple[Any, Any]]:
    """Each layer whose output goes to one norm alone, with that norm, if nothing else feeds it."""
    # Folding gives a layer a bias, so the run must show that it would use one.
    unbiased = [part for part in model.modules() if isinstance(part, _LAYERS) and part.bias is None]
    for layer in unbiased:
        width = layer.out_features if isinstance(layer, nn.Linear) else layer.out_channels
        layer.bias = nn.Parameter(layer.weight.new_zeros(width))
    flow, norms = _Flow(model), list(filter(_is_norm, model.modules()))
    hooks = [norm.register_forward_pre_hook(flow.enter_norm) for norm in norms]
    hooks += [norm.register_forward_hook(flow.leave_norm) for norm in norms]
    with flow:
        outputs = run(model)
    unsafe = {None, *flow.unsafe, *flow.maker.values()}  # what is still alive was returned or kept
    del outputs
    for hook in hooks:
        hook.remove()
    for layer in unbiased:
        layer.register_parameter("bias", None)
    partners = Counter(part for pair in flow.pairs for part in pair)
    return [pair for pair in flow.pairs if all(partners[p] == 1 and p not in unsafe for p in pair)]


def _fold_norms(model: nn.Module, run: Callable[[nn.Module], object]) -> Counter[str]:
    folded: Counter[str] = Counter()
    remains: dict[nn.Module, nn.Module] = {}
    for layer, norm in _safe_pairs(model, run):
        transposed = isinstance(layer, _TRANSPOSED)
        if transposed and layer.groups > 1:
            continue
        statistics = norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
        layer.weight, layer.bias = fusion.fuse_conv_bn_weights(
            layer.weight, layer.bias, *statistics, transposed
        )
        activated = type(norm).forward.__qualname__ in _ACTIVATED_NORMS
        remains[norm] = nn.Sequential(norm.drop, norm.act) if activated else nn.Identity()
        folded["linear layers" if isinstance(layer, nn.Linear) else "convolutions"] += 1
    for path, module in list(model.named_modules(remove_duplicate=False)):
        if module in remains:
            model.set_submodule(path, remains[module].eval())
    return folded
