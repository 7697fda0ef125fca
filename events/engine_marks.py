"""The work that an inference engine declares in the name of the range around each iteration."""

import re
from typing import NamedTuple

_MAX_NAME_CHARS = 512
_MAX_TOKENS = 2**31 - 1
_COUNT = r"[0-9]{1,18}"
_VLLM = re.compile(
    rf"execute_(?:{_COUNT}_)?context_{_COUNT}\((?P<prompts>\w+)\)_generation_{_COUNT}\((?P<decodes>\w+)\)"
)
_VLLM_PHASE = re.compile(rf"(?:sq)?(?P<tokens>{_COUNT})(?![0-9])(?:sk(?P<context>{_COUNT})(?![0-9]))?")
_VLLM_REQUESTS = re.compile(rf"execute_new_{_COUNT}_cached_{_COUNT}")
_SGLANG = re.compile(rf"step\[(?P<mode>[A-Z][A-Z0-9_]*)(?P<fields>(?: \w+={_COUNT})+)\]")


class DeclaredWork(NamedTuple):
    """Each is -1 where the mark does not say."""

    tokens: int = -1
    """Computed in the iteration."""
    context: int = -1
    """Attended to: the sum of its sequences' lengths."""
    prefill: int = -1
    """How many of `tokens` belong to prompts."""


def declared_work(name: str) -> DeclaredWork | None:
    """None unless the name is vLLM's or SGLang's mark of an iteration.

    >>> declared_work("execute_context_1(888)_generation_3(3)")
    DeclaredWork(tokens=891, context=-1, prefill=888)
    >>> declared_work("step[DECODE bs=16]")
    DeclaredWork(tokens=16, context=-1, prefill=0)
    """
    if not name.startswith(("execute_", "step[")) or len(name) > _MAX_NAME_CHARS:
        return None
    work = _of_vllm(name) or _of_sglang(name)
    return DeclaredWork() if work and max(work.tokens, work.prefill) > _MAX_TOKENS else work


def _of_vllm(name: str) -> DeclaredWork | None:
    if _VLLM_REQUESTS.fullmatch(name):
        # It counts requests, and a cached one may be partway through its prompt.
        return DeclaredWork()
    mark = _VLLM.fullmatch(name)
    if not mark:
        return None
    prompts, decodes = _VLLM_PHASE.match(mark["prompts"]), _VLLM_PHASE.match(mark["decodes"])
    if not prompts or not decodes:
        return DeclaredWork()
    lengths = prompts["context"], decodes["context"]
    prefill = int(prompts["tokens"])
    return DeclaredWork(
        prefill + int(decodes["tokens"]), sum(map(int, lengths)) if all(lengths) else -1, prefill
    )


def _of_sglang(name: str) -> DeclaredWork | None:
    """The prefix `c_` is for prompts and `g_` for decodes; `sq` counts new tokens, and `sk` all of them."""
    mark = _SGLANG.fullmatch(name)
    if not mark:
        return None
    fields = {key: int(value) for key, value in (field.split("=") for field in mark["fields"].split())}
    lengths = [fields[key] for key in ("c_sk", "g_sk") if key in fields]
    context, tokens = sum(lengths) if lengths else -1, fields.get("toks", -1)
    if "c_sq" in fields and "g_sq" in fields:
        return DeclaredWork(fields["c_sq"] + fields["g_sq"], context, fields["c_sq"])
    match mark["mode"]:
        case "DECODE":
            return DeclaredWork(fields.get("bs", -1), context, 0)
        case "EXTEND" | "PREFILL" | "SPLIT_PREFILL":
            return DeclaredWork(tokens, context, tokens)
        case "IDLE":
            return DeclaredWork(0, 0, 0)
        case "TARGET_VERIFY" | "VERIFY":
            # Each sequence has as many tokens as were drafted, which the mark does not give.
            return DeclaredWork(tokens, context, 0)
    return DeclaredWork(tokens, context)
