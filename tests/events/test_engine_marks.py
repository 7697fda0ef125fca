import pytest

from jitterscope.events.engine_marks import declared_work


@pytest.mark.parametrize(
    ("name", "work"),
    [
        ("execute_context_2(900)_generation_30(30)", (930, -1, 900)),
        ("execute_context_1(888_888_788544)_generation_0(0)", (888, -1, 888)),
        ("execute_8_context_0(sq0sk0sqsq0sqsk0)_generation_8(sq8sk5000sqsq8sqsk5000)", (8, 5000, 0)),
        ("execute_24_context_1(sq20sk30sqsq400sqsk600)_generation_4(sq4sk70sqsq4sqsk70)", (24, 100, 20)),
        ("execute_new_1_cached_63", (-1, -1, -1)),
        ("execute_context_1(99999999999)_generation_0(0)", (-1, -1, -1)),
        ("step[EXTEND bs=15 toks=15360]", (15360, -1, 15360)),
        ("step[EXTEND bs=1 toks=10 c_sqsq=100 c_sqsk=500 c_sk=50]", (10, 50, 10)),
        ("step[DECODE bs=4 g_sqsq=4 g_sqsk=900 g_sk=900]", (4, 900, 0)),
        ("step[MIXED bs=3]", (-1, -1, -1)),
        ("step[MIXED bs=3 c=1 g=2 c_sq=9 c_sk=9 c_sqsq=81 c_sqsk=81 g_sq=2 g_sk=40 g_sqsq=2]", (11, 49, 9)),
        ("step[TARGET_VERIFY bs=4]", (-1, -1, 0)),
        ("step[DRAFT_EXTEND_V2 bs=4]", (-1, -1, -1)),
        ("step[IDLE bs=0]", (0, 0, 0)),
    ],
)
def test_a_mark_gives_its_tokens_context_and_prefill(name, work):
    assert declared_work(name) == work


@pytest.mark.parametrize("name", ["", "execute_model", "step[3]", "step[DECODE]", "ProfilerStep#3", "step 7"])
def test_other_names_are_no_marks(name):
    assert declared_work(name) is None
