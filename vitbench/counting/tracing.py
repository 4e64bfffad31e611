"""Watches every operator of a forward and backward pass, and says what each one was for."""

import inspect
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules import module as all_modules
from torch.overrides import TorchFunctionMode

from vitbench.counting import operators, shape_cache
from vitbench.counting.origins import Origin, Origins, Work
from vitbench.schema.costs import KINDS
from vitbench.torch_access import holdings, private
from vitbench.torch_access.tensors import allocations, is_plain, storage_key, tensors_in

_MLP = re.compile(r"mlp|ffn|feed_?forward|intermediate|^linear[12]$", re.IGNORECASE)


_READS_A_VALUE = ("aten::_local_scalar_dense", "aten::equal", "aten::allclose", "aten::is_nonzero")
_CHOOSE_ONLY_KERNELS = (
    "torch",
    "torchvision",
    "timm",
    "transformers",
    "vitbench",
    "vitbench_models",
)
_FLASH = "aten::_scaled_dot_product_flash_attention"
_RESIZES = re.compile("upsample|adaptive_.*pool")


class NeedsTheCpu(Exception):
    """The model asks whether it is on a CPU, and tensors without data would say no."""


class Trace(private.OperatorMode):
    """After `watching`, `work` lists what ran and `shapes` gives each module's first output."""

    supports_higher_order_operators = True

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.work: list[Work] = []
        self.shapes: dict[str, tuple[int, ...]] = {}
        modules = holdings.named_modules(model)
        self._names = {id(module): name for name, module in modules.items()}
        self._stack: list[nn.Module] = [model]
        self.origins = Origins()
        #: The modules that were called as modules.
        self.entered = {""}
        #: For each product of the input with stored tensors: their storage keys.
        self.weights_used: list[frozenset[int]] = []
        #: Whether values from the input were read into Python, and whether they steered a product.
        self.read_values = self.steered = False
        #: What the first convolution saw, if the model had resized its input by then.
        self.resized_to: tuple[int, ...] | None = None
        #: Whether any convolution ran channels-last; None if there was none that could tell.
        self.channels_last: bool | None = None
        self._resizing = self._multiplied = False
        #: The length of the last axis before and after the operator just run, if that padded it.
        self._padded: tuple[int, ...] = ()
        self._owners: dict[int, list[str]] = {}
        for name, module in modules.items():
            for weight in private.registered(module)[0].values():
                if weight is not None and not nn.parameter.is_lazy(weight):
                    self._owners.setdefault(storage_key(weight), []).append(name)
        # By autograd node: the backward cost of each product, and the module of every operator.
        self._owed: dict[int, list[Work]] = {}
        self._node_modules: dict[int, str] = {}

    @contextmanager
    def watching(self, inputs: list[Tensor]) -> Iterator[None]:
        self.origins.set(inputs, Origin(from_input=True))
        with ExitStack() as stack:
            # Global hooks leave the model untouched.
            stack.enter_context(all_modules.register_module_forward_pre_hook(self._enter))
            stack.enter_context(
                all_modules.register_module_forward_hook(self._leave, always_call=True)
            )
            stack.enter_context(_HiddenWork(self))
            stack.enter_context(self)
            yield

    def _enter(self, module: nn.Module, args: Any) -> None:
        if not torch.compiler.is_compiling() and id(module) in self._names:
            self._stack.append(module)
            self.entered.add(self.module)

    def _leave(self, module: nn.Module, args: Any, out: Any) -> None:
        if not torch.compiler.is_compiling() and id(module) in self._names:
            self._stack.pop()
            if (first := next(tensors_in(out), None)) is not None:
                self.shapes.setdefault(self._names[id(module)], tuple(first.shape))

    @property
    def module(self) -> str:
        return self._names[id(self._stack[-1])]

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        category = operators.free_category(func)
        if category == "view":
            return func(*args, **kwargs)
        name = operators.name_of(func)
        formula = operators.FORMULAS.get(name)
        higher_order = name.startswith("higher_order")
        if not (formula or category or higher_order):
            # Under inference_mode, linear, matmul and others arrive whole.
            with self:
                out = func.decompose(*args, **kwargs)
            if out is not NotImplemented:
                return out
        given = list(tensors_in([*args, *kwargs.values()]))
        if not higher_order and any(tensor.is_meta for tensor in given):
            out = shape_cache.run(func, args, kwargs, given)
        else:
            out = func(*args, **kwargs)
        self._record(func, formula(args, out) if formula else [], category, given, out)
        return out

    def _record(
        self,
        operator: Any,
        products: list[operators.Product],
        category: str | None,
        given: list[Tensor],
        out: Any,
    ) -> None:
        name, made = operators.name_of(operator), list(tensors_in(out))
        work = Work(
            name,
            self.module,
            category or "uncounted",
            elements=made[0].numel() if made else 0,
            touched=sum(tensor.numel() for tensor in given + made),
            bytes_moved=sum(tensor.numel() * tensor.element_size() for tensor in given + made),
        )
        node = private.running_backward_node()
        if node is not None and not torch.is_grad_enabled():
            self._record_backward(*node, work, products)
            return
        done = [self._product_work(work, product, len(products)) for product in products]
        self._note_padding(name, given, made, done)
        if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in given):
            self._promise_backward(done, products)
        if node is None:  # otherwise a checkpoint is recomputing, which is no cost of the model
            self.work += done or [work]
        if done and done[0].kind == "convolution" and made[0].ndim > 3 and is_plain(made[0]):
            first, last = made[0].is_contiguous(), made[0].movedim(1, -1).is_contiguous()
            self.channels_last = self.channels_last or (
                last if first != last else self.channels_last
            )
        self._follow_the_input(name, given, made, done)
        self.origins.set(made, self.origins.derived(operator, name, given, category, done))

    def _note_padding(
        self, name: str, given: list[Tensor], made: list[Tensor], done: list[Work]
    ) -> None:
        """The flash kernel takes heads in multiples of 8, so torch pads others just before it."""
        if name == _FLASH and self._padded[1:] == given[0].shape[-1:]:
            head, padded = self._padded
            for work in done:
                work.padding_macs = work.macs // padded * (padded - head)
        pads = name == "aten::constant_pad_nd"
        self._padded = (given[0].shape[-1], made[0].shape[-1]) if pads else ()

    def read_into_python(self, tensors: list[Tensor]) -> None:
        origins = map(self.origins.of, tensors)
        self.read_values |= any(each.from_input and not each.sanity_check for each in origins)

    def _follow_the_input(
        self, name: str, given: list[Tensor], made: list[Tensor], done: list[Work]
    ) -> None:
        if name in _READS_A_VALUE:
            self.read_into_python(given)
        if self._multiplied or not (given and self.origins.of(given[0]).from_input):
            return
        if done:
            self._multiplied = True
            if self._resizing and done[0].kind == "convolution":
                self.resized_to = tuple(given[0].shape[2:])
        elif _RESIZES.search(name) and made[0].shape != given[0].shape:
            self._resizing = True

    def _product_work(self, work: Work, product: operators.Product, siblings: int) -> Work:
        left, right = (
            self.origins.of(side[0]) if side else Origin() for side in (product.left, product.right)
        )
        kind, elements = product.kind or self._kind(left, right), work.elements
        if kind == "attention_scores" and siblings > 1:  # which a fused kernel never stores
            elements = product.macs // product.left[0].shape[-1]
        on_input, weights = left.from_input or right.from_input, left.stored | right.stored
        self.steered |= self.read_values or left.sized_by_values or right.sized_by_values
        if on_input and weights:
            self.weights_used.append(weights)
        return replace(
            work,
            module=self._owner(weights),
            kind=kind,
            macs=product.macs,
            elements=elements,
            bytes_moved=work.bytes_moved // siblings,
            on_input=on_input,
            dtype=product.dtype or self._narrowest(weights) or product.left[0].dtype,
        )

    def _narrowest(self, weights: frozenset[int]) -> torch.dtype | None:
        """The type of a weight that is stored in a byte or less, even if it is widened for use."""
        parts = (part for key in weights for part in allocations(self.origins.stored[key]))
        largest = max(parts, key=Tensor.numel, default=None)
        narrow = largest is not None and largest.element_size() == 1 and largest.dtype != torch.bool
        return largest.dtype if largest is not None and narrow else None

    def _owner(self, weights: frozenset[int]) -> str:
        """A layer whose weight its parent multiplies, without calling it, still pays."""
        here = self.module
        owners = {name for key in weights for name in self._owners.get(key, ())}
        if len(owners) == 1 and (owner := owners.pop()).startswith(f"{here}." if here else ""):
            return owner
        return here

    def _kind(self, left: Origin, right: Origin) -> str:
        if declared := getattr(self._stack[-1], "cost_kind", None):
            return declared if declared in KINDS else "other"
        if left.softmaxed or right.softmaxed:
            return "attention_mixing"
        if left.from_input == right.from_input:
            return "other"  # scores, if a softmax turns out to follow
        nearby = [*self.module.split(".")[-2:], *(type(m).__name__ for m in self._stack[1:][-2:])]
        # In BERT's layout, which transformers' vision models share, `output` follows `intermediate`.
        ends_an_mlp = nearby[:2] == ["output", "dense"] and hasattr(
            self._stack[-3:][0], "intermediate"
        )
        return "mlp" if ends_an_mlp or any(map(_MLP.search, nearby)) else "projection"

    def _promise_backward(self, done: list[Work], products: list[operators.Product]) -> None:
        node_number = private.latest_node_number()  # made just before this operator
        self._node_modules[node_number] = self.module
        if products:
            self._owed[node_number] = [
                work
                for work, product in zip(done, products, strict=True)
                for side in (product.left, product.right)
                if any(tensor.requires_grad for tensor in side)
            ]

    def _record_backward(
        self, node: Any, number: int, work: Work, products: list[operators.Product]
    ) -> None:
        work = replace(work, module=self._node_modules.get(number, ""), elements=0, backward=True)
        handwritten = isinstance(node, torch.autograd.function.BackwardCFunction)
        if number in self._owed and not handwritten:
            # Charged from the forward product, whichever kernels compute its gradients.
            self.work += [replace(owed, elements=0, backward=True) for owed in self._owed[number]]
            self._owed[number] = []
        elif products:
            self.work += [
                replace(work, kind=p.kind or "other", macs=p.macs, on_input=True) for p in products
            ]
        elif handwritten or work.kind != "uncounted":
            self.work.append(work)


class _HiddenWork(TorchFunctionMode):
    """Catches what the operators alone do not show."""

    LEAVES_TORCH = frozenset({"numpy", "__array__", "__dlpack__"})

    def __init__(self, trace: Trace) -> None:
        super().__init__()
        self.trace = trace

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is torch.linalg.vecdot:  # torch lowers this contraction to a product and a sum
            dim = kwargs.get("dim", -1)
            a, b = (x.movedim(dim, -1) for x in torch.broadcast_tensors(*args))
            return (a.conj().unsqueeze(-2) @ b.unsqueeze(-1))[..., 0, 0]
        if func is nn.functional.batch_norm and args[0].numel() == args[0].shape[1]:
            # Training refuses one value a channel, but counts are for one image.
            return nn.functional.group_norm(args[0], 1, kwargs["weight"], kwargs["bias"])
        name = getattr(func, "__name__", None)
        if name in self.LEAVES_TORCH:
            self.trace.work.append(
                Work(
                    "work outside torch (numpy)",
                    self.trace.module,
                    "uncounted",
                    touched=args[0].numel(),
                )
            )
        if name in self.LEAVES_TORCH or name == "tolist":
            self.trace.read_into_python([args[0]])
        if name == "__get__" and args[0].is_meta and _asks_for_the_cpu(func.__self__.__name__):
            raise NeedsTheCpu
        out = func(*args, **kwargs)
        if name in ("isfinite", "isnan", "isinf"):
            self.trace.origins.set([out], self.trace.origins.of(out)._replace(sanity_check=True))
        return out


def _asks_for_the_cpu(attribute: str) -> bool:
    """Reading a device is common, so look at whether the code that does it names the CPU."""
    if attribute not in ("device", "is_cpu"):
        return False
    caller: Any = inspect.currentframe()
    caller = caller.f_back.f_back
    if caller.f_globals.get("__name__", "").partition(".")[0] in _CHOOSE_ONLY_KERNELS:
        return False
    return attribute == "is_cpu" or "cpu" in caller.f_code.co_consts
