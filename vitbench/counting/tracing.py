"""Watches every operator of a forward and backward pass, and says what each one was for."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules import module as all_modules

from vitbench.counting import operators, shape_cache
from vitbench.counting.contractions import Contractions
from vitbench.counting.hidden_work import HiddenWork
from vitbench.counting.origins import Origin, Origins, Work
from vitbench.counting.unwritten import Unwritten
from vitbench.schema.costs import KINDS
from vitbench.subject.inside import holdings, private
from vitbench.subject.inside.tensors import allocations, is_plain, storage_key, tensors_in

_MLP = re.compile(r"mlp|ffn|feed_?forward|intermediate|^linear[12]$", re.IGNORECASE)


_READS_A_VALUE = ("aten::_local_scalar_dense", "aten::equal", "aten::allclose", "aten::is_nonzero")
_FLASH = "aten::_scaled_dot_product_flash_attention"
_RESIZES = re.compile("upsample|adaptive_.*pool")


def _covered_by_patches(args: tuple[Any, ...], out: Tensor) -> tuple[int, ...] | None:
    image, weight, _, stride, padding = args[:5]
    patch = tuple(weight.shape[2:])
    if len(patch) != 2 or {*patch} != {*stride} or any(padding):
        return None
    covered = tuple(side * count for side, count in zip(patch, out.shape[2:], strict=True))
    return None if covered == image.shape[2:] else covered


class Trace(private.OperatorMode):
    """After `watching`, `work` lists what ran and `shapes` gives each module's first output."""

    supports_higher_order_operators = True

    def __init__(self, model: nn.Module, may_repeat_attention: bool = False) -> None:
        super().__init__()
        #: If so, `work` is whole, but some operators are never dispatched.
        self.may_repeat_attention = may_repeat_attention
        self.work: list[Work] = []
        self.shapes: dict[str, tuple[int, ...]] = {}
        #: Each module's latest output, in the order in which they last finished.
        self.last_shapes: dict[str, tuple[int, ...]] = {}
        self._modules = modules = holdings.named_modules(model)
        self._unwritten = Unwritten()
        self._names = {id(module): name for name, module in modules.items()}
        self._stack: list[nn.Module] = [model]
        self.origins = Origins()
        self._contractions = Contractions(self.origins)
        #: A checkpoint that the model came with is no cost of its own. One that was asked for is.
        self._counts_recomputation = getattr(model, "vitbench_recomputes", False)
        self.recomputed = False
        #: The modules that were called as modules.
        self.entered = {""}
        #: For each product of the input with stored tensors: their storage keys.
        self.weights_used: list[frozenset[int]] = []
        #: Whether values from the input were read into Python, and whether they steered a product.
        self.read_values = self.steered = False
        #: What the first convolution saw, if the model had resized its input by then.
        self.resized_to: tuple[int, ...] | None = None
        #: The part of the image that whole patches took, if they left an edge out.
        self.covered: tuple[int, ...] | None = None
        #: Whether any convolution ran channels-last; None if there was none that could tell.
        self.channels_last: bool | None = None
        self._resizing = self._multiplied = False
        #: The length of the last axis before and after the operator just run, if that padded it.
        self._padded: tuple[int, ...] = ()
        self._owners: dict[int, list[str]] = {}
        #: How many outputs its layers have: the lengths that an axis of channels may have.
        self.widths: set[int] = set()
        for name, module in modules.items():
            for weight in private.registered(module)[0].values():
                if weight is not None and not nn.parameter.is_lazy(weight):
                    self._owners.setdefault(storage_key(weight), []).append(name)
                    self.widths.update(weight.shape[:1])
        # By autograd node: the backward cost of each product, and the module of every operator.
        self._owed: dict[int, list[Work]] = {}
        self._node_modules: dict[int, str] = {}
        self._nodes_run: set[int] = set()
        # By each product that may prove a contraction: whether its forward pass is a cost, its
        # autograd node, and how many of its operands need a gradient.
        self._by_hand: dict[int, tuple[bool, int, int]] = {}
        self._args: tuple[Any, ...] = ()
        self._kwargs: dict[str, Any] = {}
        self._first_work: list[int] = []

    @contextmanager
    def watching(self, inputs: list[Tensor]) -> Iterator[None]:
        self.origins.set(inputs, Origin(from_input=True))
        with ExitStack() as stack:
            # Global hooks leave the model untouched.
            stack.enter_context(all_modules.register_module_forward_pre_hook(self._enter))
            stack.enter_context(
                all_modules.register_module_forward_hook(self._leave, always_call=True)
            )
            stack.enter_context(HiddenWork(self))
            stack.enter_context(self)
            yield
        self._add_contractions()
        self.work += list(self._unwritten.settle(self._modules, self.work, self.origins.stored))

    def _add_contractions(self) -> None:
        for work in self._contractions.settle():
            is_a_cost, node, gradients = self._by_hand.get(id(work), (True, 0, 0))
            if is_a_cost:
                self.work.append(work)
            if node in self._nodes_run:
                self.work += gradients * [replace(work, elements=0, backward=True)]

    def _enter(self, module: nn.Module, args: Any) -> None:
        if not torch.compiler.is_compiling() and id(module) in self._names:
            self._stack.append(module)
            self.entered.add(self.module)
            self._first_work.append(len(self.work))

    def _leave(self, module: nn.Module, args: Any, out: Any) -> None:
        if not torch.compiler.is_compiling() and id(module) in self._names:
            first_work = self._first_work.pop()
            if hasattr(module, "vitbench_macs") and out is not None:
                self._apply_own_formula(module, args, out, first_work)
            self._stack.pop()
            if len(self._stack) == 1:
                self._unwritten.read(tensors_in(out))
            if (first := next(tensors_in(out), None)) is not None:
                name, shape = self._names[id(module)], tuple(first.shape)
                self.shapes.setdefault(name, shape)
                self.last_shapes.pop(name, None)
                self.last_shapes[name] = shape

    def _apply_own_formula(self, module: Any, args: Any, out: Any, first_work: int) -> None:
        """Let a module's own formula stand for whatever it did that we could not count."""
        here, made = self.module, list(tensors_in(out))
        self.work[first_work:] = [
            work
            for work in self.work[first_work:]
            if (work.module, work.kind) != (here, "uncounted")
        ]
        kind, macs = self._kind(Origin(), Origin()), int(module.vitbench_macs(*args))
        self.origins.set(made, Origin(from_input=True))
        name = f"{type(module).__name__}'s own kernel"
        self.work.append(Work(name, here, kind, macs, on_input=True))
        if any(tensor.requires_grad for tensor in made):
            self.work.append(Work(f"the backward pass of {name}", here, "uncounted"))

    @property
    def module(self) -> str:
        return self._names[id(self._stack[-1])]

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        category = operators.free_category(func)
        if category == "view":
            if func is torch.ops.aten.lift_fresh.default:  # a literal, as torch.tensor makes
                self.origins.forget(args[0])
                self._unwritten.forget(args[:1])
            return func(*args, **kwargs)
        name = operators.name_of(func)
        formula = operators.FORMULAS.get(name)
        if not (formula or category):
            formula = operators.registered_formula(func, kwargs)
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
        self._args, self._kwargs = args, kwargs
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
        self._unwritten.follow(operator, self._args, self._kwargs, work, out)
        node = private.running_backward_node()
        if node is not None and not torch.is_grad_enabled():
            self._record_backward(*node, work, products)
            return
        done = [self._product_work(work, product, len(products)) for product in products]
        self._note_padding(name, given, made, done)
        if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in given):
            self._promise_backward(done, products)
        self.recomputed |= node is not None
        if node is None:
            self.work += done or [work]
        elif self._counts_recomputation:
            self.work += [replace(piece, elements=0, backward=True) for piece in done or [work]]
        if done and done[0].kind == "convolution" and made[0].ndim > 3 and is_plain(made[0]):
            first, last = made[0].is_contiguous(), made[0].movedim(1, -1).is_contiguous()
            self.channels_last = self.channels_last or (
                last if first != last else self.channels_last
            )
        self._follow_the_input(name, given, made, done)
        origin = self.origins.derived(operator, name, given, category, done)
        if origin.from_input:
            summed = self._follow_products(work, given, made, is_recomputed=node is not None)
            origin = origin.after(summed) if summed else origin
        self.origins.set(made, origin)

    def _follow_products(
        self, work: Work, given: list[Tensor], made: list[Tensor], is_recomputed: bool
    ) -> list[Work]:
        """Return the cost of a product that this operator sums, so that a softmax may name its kind."""
        cost = None
        if factors := self._contractions.factors(work.operator, given):
            left, right = map(self.origins.of, factors)
            cost = Work(
                "a product that is summed",
                self._owner(left.stored | right.stored),
                self._kind(left, right),
                macs=made[0].numel(),
                backward=is_recomputed,
                on_input=True,
                dtype=made[0].dtype,
            )
            gradients = torch.is_grad_enabled() * sum(x.requires_grad for x in factors)
            is_a_cost = self._counts_recomputation or not is_recomputed
            self._by_hand[id(cost)] = is_a_cost, private.latest_node_number(), gradients
        summed = [p.work for p in self._contractions.follow(work, self._args, given, made, cost)][
            :1
        ]
        for product in summed:
            product.elements = 0 if is_recomputed else work.elements
        return summed

    def _note_padding(
        self, name: str, given: list[Tensor], made: list[Tensor], done: list[Work]
    ) -> None:
        """Note heads that torch padded for the flash kernel, which takes multiples of 8."""
        if name == _FLASH and self._padded[1:] == given[0].shape[-1:]:
            head, padded = self._padded
            for work in done:
                work.padding_macs = work.macs // padded * (padded - head)
        pads = name == "aten::constant_pad_nd"
        self._padded = (given[0].shape[-1], made[0].shape[-1]) if pads else ()

    def read_into_python(self, tensors: list[Tensor]) -> None:
        origins = map(self.origins.of, tensors)
        self.read_values |= any(origin.from_input and not origin.sanity_check for origin in origins)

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
            if name == "aten::convolution":
                self.covered = _covered_by_patches(self._args, made[0])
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
        """Return the type of a weight that is stored in a byte or less, even if it is widened for use."""
        parts = (part for key in weights for part in allocations(self.origins.stored[key]))
        largest = max(parts, key=Tensor.numel, default=None)
        narrow = largest is not None and largest.element_size() == 1 and largest.dtype != torch.bool
        return largest.dtype if largest is not None and narrow else None

    def _owner(self, weights: frozenset[int]) -> str:
        """Return the module that pays for a product.

        A layer whose weight its parent multiplies, without calling it, still pays.
        """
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
        self._nodes_run.add(number)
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
