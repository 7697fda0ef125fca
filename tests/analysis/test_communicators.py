import pytest

from jitterscope.analysis import communicators as module
from jitterscope.analysis.communicators import communicators, table
from jitterscope.collectors.files import load
from tests.collectors.readers.samples import loaded


def figures(tmp_path, *rows):
    lines = [f"{1 + 10**6 * place},{row}" for place, row in enumerate(rows)]
    header = "start_ns,name,duration_ns,rank,communicator,bytes,peer"
    return communicators(loaded(tmp_path, "\n".join([header, *lines])).captures)


def test_the_shortest_duration_is_the_transfer_and_the_rest_is_waiting(tmp_path):
    rows = [f"ncclAllReduce,{took},{rank},dp,1000," for rank, took in enumerate([100, 300, 300, 500])]
    (dp,) = figures(tmp_path, *rows, "gemm,50,0,,,")
    assert (dp.name, dp.members, dp.count, dp.time_ns, dp.wait_ns) == ("dp", [0, 1, 2, 3], 4, 1200, 800)
    assert dp.bus_gb_per_s == 1000 * 1.5 / 100


@pytest.mark.parametrize(
    ("kernel", "factor"),
    [("AllGather", 0.75), ("ReduceScatter", 0.75), ("Broadcast", 1), ("Reduce_Sum", 1), ("SendRecv", 1)],
)
def test_bus_factors_are_those_of_nccl_tests(tmp_path, kernel, factor):
    (group,) = figures(tmp_path, *(f"ncclDevKernel_{kernel},100,{rank},g,100," for rank in range(4)))
    assert group.bus_gb_per_s == factor


def test_other_sizes_and_other_links_are_not_waiting(tmp_path):
    rows = ["ncclSendRecv,100,0,pp,100,1", "ncclSendRecv,400,0,pp,400,1", "ncclSendRecv,500,2,pp,100,3"]
    (pp,) = figures(tmp_path, *rows)
    assert (pp.wait_ns, pp.bus_gb_per_s) == (0, 0.6)


def test_no_size_gives_no_bandwidth(tmp_path):
    found = figures(tmp_path, "ncclAllReduce,100,0,dp,,", "ncclAllReduce,150,1,dp,,")
    assert table(found).rows == [["dp", "0 and 1", "AllReduce", "1", "125 ns", "20%", "-"]]


def test_only_the_longest_are_listed(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "MOST_LISTED", 20)
    found = figures(tmp_path, *(f"ncclAllReduce,{100 + n},0,g{n},8," for n in range(50)))
    assert [own.name for own in found] == [f"g{n}" for n in range(49, 29, -1)]
    assert len(table(found).rows) == module.MOST_SHOWN


def test_a_real_node_s_bandwidth_is_under_that_of_nvlink(corpus):
    (group,) = communicators(load([corpus / "kineto/nanogpt-8-ranks"]).captures)
    assert (group.members, group.recorded) == (list(range(8)), 8)
    assert 100 < group.bus_gb_per_s < 450  # an H100's NVLink, each way
