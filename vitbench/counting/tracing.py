"""Watches every operator of a forward and backward pass, and says what each one was for."""

import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.modules import module as all_modules
from torch.overrides import TorchFunctionMode

from vitbench.counting import operators, shape_cache
from vitbench.torch_access import private
from vitbench.torch_access.tensors import storage_key, tensors_in

_MLP = re.compile(r"mlp|ffn|feed_?forward|intermediate|^linear[12]$", re.IGNORECASE)


@dataclass
class Work:
    """One product, or one operator without MACs. `kind` is then its category, or "uncounted"."""

    operator: str
    module: str
    kind: str
    macs: int = 0
    elements: int = 0
    bytes_moved: int = 0
    backward: bool = False
    #: Elements read and written.
    touched: int = 0


class _Origin(NamedTuple):
    """Where a tensor's values came from, since the last product."""

    from_input: bool = False
    softmaxed: bool = False
    pairing: Work | None = None


class Trace(private.OperatorMode):
    """After `watching`, `work` lists what ran and `shapes` gives each module's first output."""

    supports_higher_order_operators = True

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.work: list[Work] = []
        self.shapes: dict[str, tuple[int, ...]] = {}
        self._names = {id(module): name for name, module in model.named_modules()}
        self._stack: list[nn.Module] = [model]
        self._origins: dict[int, _Origin] = {}
        # By autograd node: the backward cost of each product, and the module of every operator.
        self._owed: dict[int, list[Work]] = {}
        self._node_modules: dict[int, str] = {}

    @contextmanager
    def watching(self, inputs: Iterable[Tensor]) -> Iterator[None]:
        self._origins |= {storage_key(tensor): _Origin(from_input=True) for tensor in inputs}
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
        self._record(name, formula(args, out) if formula else [], category, given, out)
        return out

    def _record(
        self,
        name: str,
        products: list[operators.Product],
        category: str | None,
        given: list[Tensor],
        out: Any,
    ) -> None:
        made = list(tensors_in(out))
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
        if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in given):
            self._promise_backward(done, products)
        if node is None:  # otherwise a checkpoint is recomputing, which is no cost of the model
            self.work += done or [work]
        origin = self._origin_of_output(given, category, done)
        self._origins.update((storage_key(tensor), origin) for tensor in made)

    def _origin(self, tensor: Tensor) -> _Origin:
        return self._origins.get(storage_key(tensor), _Origin())

    def _product_work(self, work: Work, product: operators.Product, siblings: int) -> Work:
        kind = product.kind or self._kind(
            self._origin(product.left[0]), self._origin(product.right[0])
        )
        elements = work.elements
        if (
            kind == "attention_scores" and siblings > 1
        ):  # the scores that a fused kernel never stores
            elements = product.macs // product.left[0].shape[-1]
        moved = work.bytes_moved // siblings
        return replace(work, kind=kind, macs=product.macs, elements=elements, bytes_moved=moved)

    def _kind(self, left: _Origin, right: _Origin) -> str:
        if declared := getattr(self._stack[-1], "cost_kind", None):
            return declared
        if left.softmaxed or right.softmaxed:
            return "attention_mixing"
        if left.from_input == right.from_input:
            return "other"  # scores, if a softmax turns out to follow
        nearby = [*self.module.split(".")[-2:], *(type(m).__name__ for m in self._stack[1:][-2:])]
        return "mlp" if any(map(_MLP.search, nearby)) else "projection"

    def _origin_of_output(
        self, given: list[Tensor], category: str | None, done: list[Work]
    ) -> _Origin:
        origins = [self._origin(tensor) for tensor in given]
        from_input = any(origin.from_input for origin in origins)
        if done:
            return _Origin(from_input, pairing=done[-1] if done[-1].kind == "other" else None)
        pairing = next((origin.pairing for origin in origins if origin.pairing), None)
        if category == "softmax":
            if pairing:
                pairing.kind = "attention_scores"
            return _Origin(from_input, softmaxed=True)
        if category in ("norm", "pooling"):  # features again, not weights on their way to a softmax
            return _Origin(from_input)
        return _Origin(from_input, any(origin.softmaxed for origin in origins), pairing)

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
            self.work += [replace(work, kind=p.kind or "other", macs=p.macs) for p in products]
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
        if getattr(func, "__name__", None) in self.LEAVES_TORCH:
            self.trace.work.append(
                Work("work outside torch (numpy)", self.trace.module, "uncounted")
            )
        return func(*args, **kwargs)
