import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jitterscope.collectors.files import load
from jitterscope.events.kinds import Kind, gpu_kind
from jitterscope.events.text import short_name, short_names

CLUSTER, TILE = (
    f"cute::tuple<cute::C<{a}>, cute::C<{b}>, cute::C<{c}> >" for a, b, c in ((2, 1, 1), (128, 176, 64))
)


@pytest.mark.parametrize(
    ("name", "short"),
    [
        (
            "std::enable_if<!(false), void>::type internal::gemvx::kernel<int, 7>(Params<int>)",
            "internal::gemvx::kernel",
        ),
        (
            "void cutlass::Kernel2<cutlass_80_simt_sgemm_128x32_8x5_nn>(Params)",
            "cutlass_80_simt_sgemm_128x32_8x5_nn",
        ),
        (
            f"void cutlass::device_kernel<flash::enable_sm90_or_later<"
            f"flash::FlashAttnFwdSm90<{CLUSTER}, {TILE} > > >(P)",
            "flash::FlashAttnFwdSm90[128x176x64]",
        ),
        ("_ZN7ck_tile6kentryILi1ENS_12Rmsnorm2dFwdIDF16bfEEEEvDpT1_", "Rmsnorm2dFwd"),
        ("_ZN5aiter10act_kernelIDF16bLi8EEEvPT_", "aiter::act_kernel"),
        ("_Z5saxpyPf6Params", "saxpy"),
        ("void grid::for_each<advance(Field &)::[lambda(int) (instance 1)]>(T1)", "grid::for_each[advance]"),
        ("CUDA graph 4", "CUDA graph 4"),
        *(
            (
                f"void at::native::{unnamed}::multi_tensor_apply_kernel<{unnamed}::AdamFunctor<float>>(T1)",
                "multi_tensor_apply_kernel[AdamFunctor]",
            )
            for unnamed in ("(anonymous namespace)", "<unnamed>", "{anonymous}")
        ),
        ("void solver::<unnamed>::relax<float>(T1)", "solver::relax"),
        ("void ::relax<float>(T1)", "relax"),
    ],
)
def test_a_short_name_is_the_kernel_s_own(name, short):
    assert short_name(name) == short


@pytest.mark.parametrize("width", [40, 60])
@pytest.mark.parametrize("before", [2, 9, 30])
@pytest.mark.parametrize("after", [0, 5, 30])
def test_the_cut_keeps_the_tile(before, after, width):
    short = short_name("gemm_" * before + "tilesize128x256x64" + "_stage" * after, width)
    assert "128x256x64" in short
    assert len(short) <= width


@given(st.lists(st.text("ab<>(), :_ZN12E#", max_size=12), unique=True, max_size=6))
def test_the_names_of_one_table_differ(endings):
    assert len(set(short_names([f"void scan<{ending}>()" for ending in endings]))) == len(endings)


@pytest.mark.parametrize("trace", ["nanogpt-8-ranks/rank-0.json.gz", "vllm-decode", "qwen-mi300"])
def test_real_kernels_are_told_apart(corpus, trace):
    events = load([corpus / "kineto" / trace]).captures[0].events
    shown = short_names([events.names[code] for code in np.unique(events.name[events.are_kernels])])
    assert len(set(shown)) == len(shown)
    assert not [name for name in shown if name.startswith(("_Z", "cutlass::device_kernel", "enable_if"))]


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("void dpsk::ep::internode::dispatch_ll<true, 3>(void*)", Kind.COLLECTIVE),
        ("void dpsk::ep::internode::cached_notify<false>(int)", Kind.COLLECTIVE),
        ("void deep_ep::intranode::combine<bf16, 8>(int)", Kind.COLLECTIVE),
        ("void dpsk::ep::cuda::get_dispatch_layout<256>(long*)", Kind.COMPUTE),
        ("void dpsk::ep::CUB_200500::DeviceScanKernel<DispatchScan>(int)", Kind.COMPUTE),
        ("[CUDA Unified Memory memcpy HtoD]", Kind.COPY),
        ("[Unified Memory Memcpy DtoH]", Kind.COPY),
    ],
)
def test_a_name_gives_the_kind(name, kind):
    assert gpu_kind(name) is kind
