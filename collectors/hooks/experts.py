"""Records how a PyTorch mixture of experts routes its tokens, as a table for `jitterscope experts`."""

import atexit
import csv
import inspect
import os
import queue
import threading
import warnings
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

from jitterscope.collectors.hooks.experts_live import report
from jitterscope.collectors.hooks.experts_routers import pytorch, routers, tally

_MOST_WAITING_STEPS = 64


class _Step(NamedTuple):
    number: int
    layers: list[int | str]
    counts: Any
    """This rank's counts for each of `layers`, followed with `live` by the group's for every layer."""
    copied: Any
    """The CUDA event after which `counts` may be read, if any."""


class RoutingRecorder:
    """Counts each expert's tokens on the device. A thread writes the counts once they reach the host.

    Each call of `model` is a step. With `auto_step=False` you end each one with `step()`, as is right for
    microbatches. Among several ranks, each writes a file of its own, with its rank in the name.

    With `live`, the ranks of the expert-parallel `group` (by default all) add up their counts once a step, and
    report to the daemon through the collector. They must then all take the same steps.
    """

    def __init__(
        self,
        model: Any,
        path: str | os.PathLike[str] | None = None,
        *,
        model_name: str = "",
        data: str = "",
        auto_step: bool = True,
        live: bool = False,
        group: Any = None,
    ) -> None:
        if path is None and not live:
            raise ValueError("give a path for the routing table, or live=True")
        self._torch, self._routers = pytorch(), routers(model)
        self._counts: dict[int | str, Any] = {}
        self._unseen = set(self._routers)
        self._mask: Any = None
        self._inside, self._closed, self._next = False, False, 0
        self._arguments = list(inspect.signature(model.forward).parameters)
        self._live, self._group, self._rank_and_size = live, group, _rank_and_size(group)
        sizes = {router.experts for router in self._routers.values()}
        if live and (len(sizes) > 1 or min(sizes) % self._rank_and_size[1]):
            raise ValueError(
                f"layers of {sorted(sizes)} experts do not divide alike among {self._rank_and_size[1]} ranks; "
                "give the expert-parallel process group as `group`"
            )
        labels: dict[str, int | str | None] = {
            "rank": _rank(),
            "model": model_name or None,
            "data": data or None,
        }
        self._labels = {column: label for column, label in labels.items() if label is not None}
        self.path = None if path is None else Path(path)
        self._file = None
        if self.path:
            if "rank" in self._labels:
                self.path = self.path.with_stem(f"{self.path.stem}-rank{self._labels['rank']}")
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._file = self.path.open("w", newline="", encoding="utf-8")
            self._file.write(",".join(["step", "layer", "expert", "tokens", *self._labels]) + "\n")
        self._waiting: queue.Queue[_Step | None] = queue.Queue(_MOST_WAITING_STEPS)
        self._writer = threading.Thread(target=self._write_steps, name="jitterscope-routing", daemon=True)
        self._writer.start()
        self._handles = [model.register_forward_pre_hook(self._enter, with_kwargs=True)]
        for layer, router in self._routers.items():
            self._handles += router.watch(partial(self._count, layer))
        self._handles.append(model.register_forward_hook(self._leave, always_call=True))
        if auto_step:  # not after an exception, as the other ranks would not join the all-reduce
            self._handles.append(model.register_forward_hook(lambda *_: self.step()))
        atexit.register(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def step(self, number: int | None = None) -> None:
        """Ends a step. Steps count from 0 unless given a `number`, which must be the same on every rank."""
        if not self._capturing():
            self._end_step(self._next if number is None else int(number), self._live)

    def close(self) -> None:
        """Takes the hooks off the model, and writes what is left."""
        if self._closed:
            return
        self._closed = True
        atexit.unregister(self.close)
        for handle in self._handles:
            handle.remove()
        self._end_step(self._next, live=False)  # the other ranks may be gone
        self._waiting.put(None)
        self._writer.join()
        if self._unseen:
            warnings.warn(
                f"jitterscope counted nothing in {len(self._unseen)} of {len(self._routers)} layers: the model was "
                "not called, it replays CUDA graphs, or its routers do not show the experts that they chose",
                stacklevel=2,
            )

    def _capturing(self) -> bool:
        """During a CUDA graph capture, the counting would become part of the graph, and waiting would fail."""
        cuda = self._torch.cuda
        return bool(cuda.is_initialized() and cuda.is_current_stream_capturing())

    def _enter(self, _: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._inside = True
        self._mask = (dict(zip(self._arguments, args, strict=False)) | kwargs).get("attention_mask")

    def _leave(self, *_: Any) -> None:
        self._inside, self._mask = False, None

    def _count(self, layer: int | str, chosen: Any) -> None:
        # A call outside the model's forward is gradient checkpointing's rerun, and must not count twice.
        if not self._inside or self._capturing():
            return
        tokens = tally(chosen, self._routers[layer].experts, self._unpadded(chosen.shape[:-1].numel()))
        self._counts[layer] = self._counts[layer] + tokens if layer in self._counts else tokens
        self._unseen.discard(layer)

    def _unpadded(self, tokens: int) -> Any:
        if (mask := self._mask) is None:
            return None
        if getattr(mask, "ndim", 0) == 2 and 0 < tokens <= mask.numel() and tokens % len(mask) == 0:
            return mask[:, -(tokens // len(mask)) :] != 0  # with a cache, it covers earlier tokens too
        warnings.warn(
            "jitterscope counts padding too: the attention_mask is not batch by token", stacklevel=2
        )
        return None

    def _end_step(self, number: int, live: bool) -> None:
        self._next, counts, self._counts = number + 1, self._counts, {}
        if not counts and not live:
            return
        torch, first = self._torch, next(iter(self._routers.values()))
        device = next(iter(counts.values() or first.block.parameters())).device
        counts = {layer: each.to(device, non_blocking=True) for layer, each in counts.items()}
        parts = list(counts.values())
        if live:
            none = torch.zeros(first.experts, dtype=torch.long, device=device)
            parts.append(torch.cat([counts.get(layer, none) for layer in self._routers]))
            if self._rank_and_size[1] > 1:
                torch.distributed.all_reduce(parts[-1], group=self._group)
        self._waiting.put(_Step(number, list(counts), *self._to_host(torch.cat(parts))))

    def _to_host(self, counts: Any) -> tuple[Any, Any]:
        """The copy, and the event after which it may be read."""
        if not counts.is_cuda:
            return counts.cpu(), None
        copy, copied = counts.to("cpu", non_blocking=True), self._torch.cuda.Event(blocking=True)
        copied.record(self._torch.cuda.current_stream(counts.device))
        return copy, copied

    def _write_steps(self) -> None:
        steps = iter(self._waiting.get, None)
        try:
            with self._file or nullcontext():
                for step in steps:
                    self._write_step(step)
        except Exception as error:  # a full disk must not stop the job, nor leave it waiting for this thread
            warnings.warn(f"jitterscope no longer records routing: {error}", stacklevel=1)
            for _ in steps:
                pass

    def _write_step(self, step: _Step) -> None:
        if step.copied is not None:
            step.copied.synchronize()
        own = sum(self._routers[layer].experts for layer in step.layers)
        summed = step.counts[own:].numpy()
        if len(summed) and not report(summed.reshape(len(self._routers), -1), *self._rank_and_size):
            warnings.warn(
                "live routing needs the collector: start the job with `jitterscope run`", stacklevel=1
            )
        if self._file:
            places = ((layer, e) for layer in step.layers for e in range(self._routers[layer].experts))
            csv.writer(self._file, lineterminator="\n").writerows(
                (step.number, *place, tokens, *self._labels.values())
                for place, tokens in zip(places, step.counts[:own].tolist(), strict=True)
            )
            self._file.flush()


def probe(
    model: Any, batches: Iterable[Any], folder: str | os.PathLike[str], *, data: str = "real", seed: int = 0
) -> list[Path]:
    """Runs the model on your batches, and on uniform and Zipf tokens in their place; a table for each.

    A batch is the model's keyword arguments, as a tokenizer gives them, or a tensor of token ids.
    """
    torch = pytorch()
    given = [dict(batch) if isinstance(batch, Mapping) else {"input_ids": batch} for batch in batches]
    if not given or data in ("uniform", "zipf"):
        raise ValueError("probe needs at least one batch of real tokens, under a name of their own")
    embedding = model.get_input_embeddings().weight
    ids = torch.arange(1, len(embedding) + 1, dtype=torch.double)
    probabilities = {"uniform": torch.ones_like(ids), "zipf": 1 / ids}
    generator = torch.Generator().manual_seed(seed)
    modes = {module: module.training for module in model.modules()}
    paths = []
    model.eval()
    try:
        for kind in (data, *probabilities):
            path = Path(folder, f"{kind if kind in probabilities else 'real'}.csv")
            with (
                RoutingRecorder(model, path, model_name=type(model).__name__, data=kind) as recorder,
                torch.no_grad(),
            ):
                for batch in given:
                    tokens = batch["input_ids"]
                    if kind in probabilities:
                        drawn = probabilities[kind].multinomial(tokens.numel(), True, generator=generator)
                        tokens = drawn.view(tokens.shape)
                    inputs = (batch | {"input_ids": tokens}).items()
                    model(**{key: v.to(embedding.device) if torch.is_tensor(v) else v for key, v in inputs})
            paths.append(recorder.path or path)
    finally:
        for module, training in modes.items():
            module.training = training
    return paths


def _rank_and_size(group: Any) -> tuple[int, int]:
    """Our rank in the group, and its size."""
    distributed = pytorch().distributed
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(group), distributed.get_world_size(group)
    return 0, 1


def _rank() -> int | None:
    """The global rank, or None if the job has only one."""
    rank, ranks = _rank_and_size(None)
    if ranks > 1:
        return rank
    given = os.environ.get("RANK", "")
    return int(given) if given.isdecimal() and os.environ.get("WORLD_SIZE") != "1" else None
