import pytest
from hypothesis import given
from hypothesis import strategies as st

from jitterscope.events.records import Operation
from jitterscope.processors.attribute.waits import RankState, follow_waits
from jitterscope.processors.incidents.hang_wording import advice, explanation, wait_lines

MEMBERS = {"all": [0, 1, 2, 3], "a": [0, 1], "b": [2, 3], "pp": [1, 2]}
IDLE, BUSY = RankState(), RankState(outstanding=True)


def waiting(*operations, **more):
    return RankState(outstanding=True, unfinished=operations, **more)


def reduce(communicator="all", number=5):
    return Operation(communicator, "AllReduce", number)


ALL, SEND, RECV = waiting(reduce()), Operation("pp", "Send", 3, 2), Operation("pp", "Recv", 8, 1)
CASES = {
    "nothing outstanding": ([ALL, ALL, IDLE, ALL], [2], "host", "all"),
    "in a kernel before it": ([ALL, BUSY, ALL, ALL], [1], "device", "all"),
    "launched and not begun": ([ALL, waiting(reduce(), started=False), ALL, ALL], [1], "device", "all"),
    "its peer has finished": (
        [waiting(reduce("a")), waiting(reduce(), finished={"a": 6}), ALL, ALL],
        [0],
        "device",
        "a",
    ),
    "silent": ([ALL, ALL, ALL, RankState(reporting=False)], [3], "unexplained", "all"),
    "all inside": ([ALL] * 4, [], "network", "all"),
    "one group inside": ([ALL, ALL, waiting(reduce("b")), waiting(reduce("b"))], [], "network", "b"),
    "through two groups": (
        [waiting(reduce("a")), waiting(SEND), waiting(reduce("b")), IDLE],
        [3],
        "host",
        "b",
    ),
    "both ends of a transfer": ([ALL, waiting(SEND), waiting(RECV), ALL], [], "network", "pp"),
    "a root that ran ahead": (
        [waiting(Operation("all", "Broadcast", 6)), IDLE, *[waiting(Operation("all", "Broadcast", 5))] * 2],
        [1],
        "host",
        "all",
    ),
    "another order": (
        [waiting(reduce("a"), reduce()), waiting(reduce(), reduce("a")), ALL, ALL],
        [0],
        "unexplained",
        "a",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_waits_end_at_the_ranks_to_blame(case):
    states, ranks, cause, communicator = CASES[case]
    hang = follow_waits(dict(enumerate(states)), MEMBERS)
    assert (hang.ranks, hang.cause, hang.communicator) == (ranks, cause, communicator)


def test_no_operation_is_no_hang():
    assert follow_waits({0: IDLE, 1: BUSY}, MEMBERS) is None


def test_the_network_is_not_blamed_where_the_members_are_unknown():
    hang = follow_waits({0: ALL, 1: ALL, 2: IDLE}, {})
    assert (hang.ranks, hang.cause) == ([], "unexplained")


def test_a_long_chain_is_followed_to_its_end():
    states = {rank: waiting(Operation("pp", "Recv", 0, rank + 1)) for rank in range(10_000)}
    assert follow_waits(states | {10_000: IDLE}, {}).ranks == [10_000]


_OPERATIONS = st.builds(
    Operation,
    st.sampled_from([*MEMBERS, "unlisted"]),
    st.sampled_from(["AllReduce", "Broadcast", "Send", "Recv"]),
    st.integers(0, 2),
    st.sampled_from([-1, -1, 0, 1, 4]),
)
_STATES = st.builds(
    RankState,
    st.booleans() | st.just(True),
    st.booleans(),
    st.lists(_OPERATIONS, max_size=3),
    st.dictionaries(st.sampled_from([*MEMBERS]), st.integers(0, 3)),
    st.none() | st.booleans(),
)


@given(st.lists(_STATES, max_size=5))
def test_the_order_of_the_states_changes_nothing(states):
    hang = follow_waits(dict(enumerate(states)), MEMBERS)
    assert hang == follow_waits(dict(reversed([*enumerate(states)])), MEMBERS)
    assert not hang or all([explanation(hang), advice(hang.reasons), wait_lines(hang)])
