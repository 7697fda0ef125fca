"""Finds a PyTorch model's routers, and reads the experts that each one chose. Nothing here waits for a GPU."""

import importlib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

_ROUTERS = ("gate", "router")
_SIZES = ("num_experts", "n_routed_experts", "num_local_experts", "num_moe_experts")


def pytorch() -> Any:
    try:
        return importlib.import_module("torch")
    except ImportError as error:
        raise ImportError("recording a model's routing needs PyTorch: pip install torch") from error


@dataclass(frozen=True)
class Router:
    name: str
    block: Any
    module: Any
    experts: int

    def watch(self, count: Callable[[Any], None]) -> list[Any]:
        """Calls `count` with each pass's choice, by token: experts' numbers, or a flag for each expert."""
        torch, counted_at_router = pytorch(), False

        def after_router(_: Any, __: Any, output: Any) -> None:
            nonlocal counted_at_router
            chosen = self._choice(output if isinstance(output, tuple | list) else [output])
            if chosen is None and self._takes_top_logits(torch):
                # Mixtral and Qwen before transformers 5. The softmax is theirs, as it decides ties.
                chosen = output.detach().softmax(-1, dtype=torch.float).topk(self.block.top_k).indices
            if counted_at_router := chosen is not None:
                count(chosen)

        def before_experts(_: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
            if not counted_at_router and (chosen := self._choice([*args, *kwargs.values()])) is not None:
                count(chosen)

        return [
            self.module.register_forward_hook(after_router),
            self.block.experts.register_forward_pre_hook(before_experts, with_kwargs=True),
        ]

    def _choice(self, values: Any) -> Any:
        torch = pytorch()
        for value in values:
            if torch.is_tensor(value) and value.ndim >= 2 and not value.is_floating_point():
                flags = value.dtype == torch.bool
                if value.shape[-1] == self.experts if flags else value.shape[-1] < self.experts:
                    return value
        return None

    def _takes_top_logits(self, torch: Any) -> bool:
        """Only a bare linear gate before a list of experts. Others, such as DeepSeek's, choose otherwise."""
        plain = isinstance(self.block.experts, torch.nn.ModuleList | torch.nn.ModuleDict)
        return plain and type(self.module) is torch.nn.Linear and hasattr(self.block, "top_k")


def routers(model: Any) -> dict[int | str, Router]:
    """Keyed by the layer number in the module's name if those are unique, and else by the name."""
    found = list(_find(model))
    if not found:
        raise ValueError(
            f"no router was found in {type(model).__name__}: no module has `experts` beside a `gate` or `router`"
        )
    numbers = [re.findall(r"(?<![^.])\d+(?![^.])", router.name)[-1:] for router in found]
    if all(numbers) and len({number[0] for number in numbers}) == len(found):
        return {int(number[0]): router for number, router in zip(numbers, found, strict=True)}
    return {router.name or "0": router for router in found}


def _find(model: Any) -> Iterator[Router]:
    for name, block in model.named_modules():
        children = dict(block.named_children())
        module = next((children[key] for key in _ROUTERS if key in children), None)
        if module is None or "experts" not in children:
            continue
        sizes = [getattr(module, "out_features", None)]
        sizes += [getattr(owner, key, None) for owner in (module, block) for key in _SIZES]
        sizes += [len(weight) for weight in module.parameters() if weight.ndim == 2]
        if experts := next((size for size in sizes if isinstance(size, int) and size > 0), None):
            yield Router(name, block, module, experts)


def tally(chosen: Any, experts: int, real: Any) -> Any:
    """Tokens by expert, on the device. `real` marks the tokens that are not padding, or is None."""
    torch = pytorch()
    chosen = chosen.detach().reshape(-1, chosen.shape[-1])
    flags = chosen.dtype == torch.bool
    counted = chosen if flags else (chosen >= 0) & (chosen < experts)
    if real is not None:
        counted = counted & real.to(chosen.device, non_blocking=True).reshape(-1, 1)
    if flags:
        return counted.sum(0)
    # bincount is avoided because it waits for the GPU to learn the largest value.
    places = chosen.long().clamp(0, experts - 1).flatten()
    return places.new_zeros(experts).scatter_add(0, places, counted.long().flatten())
