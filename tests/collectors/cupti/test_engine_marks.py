"""vLLM's and SGLang's marks, through NVTX."""

import random

from jitterscope.events.engine_marks import declared_work
from jitterscope.events.kinds import Kind
from tests.collectors.cupti.double import SECOND, T0, work
from tests.collectors.cupti.rings import drained

KNOWN = {  # tokens, context, prefill
    "execute_context_1(888)_generation_3(3)": (891, -1, 888),
    "execute_920_context_1(sq888sk1024sqsq788544sqsk909312)_generation_32(sq32sk70000sqsq32sqsk70000)": (
        920,
        71024,
        888,
    ),
    "execute_new_2_cached_30": (-1, -1, -1),
    "step[DECODE bs=16]": (16, -1, 0),
    "step[EXTEND bs=15 toks=15360]": (15360, -1, 15360),
    "step[MIXED bs=9 c_sq=500 c_sk=700 g_sq=8 g_sk=9000]": (508, 9700, 500),
    "step[TARGET_VERIFY bs=4]": (-1, -1, 0),
    "step[IDLE bs=0]": (0, 0, 0),
}


def marked(double, folder, names, **variables):
    """For each name, the step and work of a kernel under it."""
    script = [f"at {T0}", "init", "name k"]
    for offset, name in enumerate(names):
        script += [f"push {name}", work(T0 + offset, T0 + offset + 1), "pop"]
    double.run(folder, [*script, f"at {T0 + SECOND // 4}"], **variables)
    [ring] = drained(folder)
    kernels = ring.events[ring.events.kind == Kind.COMPUTE]
    kernels = kernels[kernels.start_ns.argsort()]
    columns = (kernels.optional(column).tolist() for column in ("tokens", "context", "prefill"))
    return ring, kernels.step.tolist(), list(zip(*columns, strict=True))


def test_each_mark_is_a_step_with_its_work(sanitized, tmp_path):
    _, steps, declared = marked(sanitized, tmp_path, KNOWN)
    assert (steps, declared) == (list(range(len(KNOWN))), list(KNOWN.values()))


def test_the_collector_and_the_readers_agree_on_marks_however_they_are_changed(sanitized, tmp_path):
    chance, names = random.Random(5), list(KNOWN)
    pieces = [*"()[]_= 0aZ", "", "sk", "sq", "9" * 10, "9" * 19, " g_sk=4", " toks=7", " x=1" * 130]
    for _ in range(3000):
        name = chance.choice(list(KNOWN))
        for _ in range(chance.randint(1, 2)):
            at = chance.randint(5, len(name))
            name = name[:at] + chance.choice(pieces) + name[at + chance.choice([0, 0, 1, 3]) :]
        names.append(name)
    expected, step, latest = [], -1, None
    for name in names:
        if mark := declared_work(name):
            context = mark.context if mark.context < 2**48 - 1 else -1
            step, latest = step + 1, (mark.tokens, context, mark.prefill)
        expected.append((step, latest))
    _, steps, declared = marked(sanitized, tmp_path, names)
    assert list(zip(steps, declared, strict=True)) == expected and len(KNOWN) * 10 < step < len(names) - 100


def test_ever_new_marks_take_no_room_among_the_names_even_within_one_another(double, tmp_path):
    names = [
        f"execute_context_1({size % 90})_generation_{size // 90}({size // 90})\npush step[DECODE bs={size}]\npop"
        for size in range(5000)
    ]
    ring, steps, declared = marked(double, tmp_path, names, JITTERSCOPE_RING_MB=1)
    assert (list(ring.events.names), ring.lost, steps) == (["k"], {}, list(range(5000)))
    assert declared[-1] == (4999 % 90 + 4999 // 90, -1, 4999 % 90)
