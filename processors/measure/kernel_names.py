"""What a kernel's name says about its work."""

import re
from functools import lru_cache

_TRAINING = re.compile(r"backward|bwd|bprop|[dw]grad|adam(?!ard)|optimizer|sgd|lamb_", re.IGNORECASE)
_SERVING = re.compile(
    r"vllm|sglang|sgl_|flashinfer|tensorrt_llm|reshape_and_cache|paged_?att|kv_?cache", re.IGNORECASE
)
_ATTENTION = re.compile(
    r"atte?n|mha|mla|flash_fwd|splitkv|(decode|prefill)\w*kernel|_fwd_\w*stage", re.IGNORECASE
)
_EXPERTS = re.compile(r"moe|expert|group(ed)?_?gemm", re.IGNORECASE)
_PER_TOKEN = re.compile(r"norm|rotary|rope|and_cache", re.IGNORECASE)
_PRODUCT = re.compile(r"gemm|gemv|matmul|nvjet|cijk_", re.IGNORECASE)
_TO_DEVICE = re.compile("HtoD|H2D|Host.?to.?Device", re.IGNORECASE)
_TO_HOST = re.compile("DtoH|D2H|Device.?to.?Host", re.IGNORECASE)


@lru_cache(4096)
def trains(name: str) -> bool:
    return bool(_TRAINING.search(name))


def serves(name: str) -> bool:
    return bool(_SERVING.search(name))


def follows_context(name: str) -> bool:
    return bool(_ATTENTION.search(name)) and not has_block_per_token(name)


def attends(name: str) -> bool:
    """Attention in one kernel, or the softmax in the middle of it."""
    return follows_context(name) or "softmax" in name.lower()


def multiplies(name: str) -> bool:
    return bool(_PRODUCT.search(name))


def copies_in(name: str) -> bool:
    return bool(_TO_DEVICE.search(name))


def copies_out(name: str) -> bool:
    return bool(_TO_HOST.search(name))


def follows_routing(name: str) -> bool:
    return bool(_EXPERTS.search(name))


def has_block_per_token(name: str) -> bool:
    return bool(_PER_TOKEN.search(name.partition("<")[0].partition("(")[0]))
