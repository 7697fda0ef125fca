"""--max-jobs and --max-sources bound what is live, and take a job whole or not at all."""

import pytest
from msgspec.structs import replace

from jitterscope.daemon.kafka.partition import Partition
from jitterscope.daemon.kafka.stages import Stage1Adapter, Stage2Adapter
from jitterscope.daemon.kafka.topics import partition_of
from jitterscope.events import codec
from jitterscope.processors.core import Core
from jitterscope.processors.settings import Settings
from tests.daemon.kafka.test_partition import SETUP, bundled, feed
from tests.daemon.samples import job_batches
from tests.daemon.serving import api, embedded, post, total


def two_rounds(job, ranks):
    """The first round begins each source, and the second ends it."""
    batches = job_batches(job, ranks, steps=40)
    return batches[:ranks], batches[ranks:]


def statuses(daemon, batches):
    return {post(daemon.url, batch)[0] for batch in batches}


@pytest.mark.parametrize("limit", [{"max_jobs": 3}, {"max_sources": 6}], ids=str)
def test_ended_jobs_make_room_in_both_stages(limit):
    core = Core(Settings(**limit))
    for number in range(10):
        for batch in job_batches(f"job{number}", ranks=2, steps=20):
            core.feed(batch)
    newest = ["job7", "job8", "job9"]
    assert (
        [job.job for job in core.stage2.jobs()] == sorted({job for job, _ in core.stage1.tallies()}) == newest
    )
    assert "refused" not in {*core.stage1.skipped, *core.stage2.skipped}


def test_a_job_that_does_not_fit_gets_429_on_every_rank_until_another_ends(tmp_path):
    (begin, end), (large, _), (small, _) = two_rounds("a", 4), two_rounds("b", 3), two_rounds("c", 2)
    with embedded(tmp_path, Settings(max_sources=6)) as daemon:
        assert statuses(daemon, begin[:1]) == {204}
        assert statuses(daemon, large) == {429}, "the first rank has reserved room for its peers"
        assert statuses(daemon, small + begin[1:]) == {204}
        assert statuses(daemon, end + large) == {204}
        assert {job["job"]: len(job["runs"][0]["sources"]) for job in api(daemon.url, "jobs")} == {
            "b": 3,
            "c": 2,
        }
        assert total(daemon.url, "job_refused_total", job_name="b") == 3
        assert total(daemon.url, "skipped_total", reason="refused") == 0


def test_a_run_that_left_one_source_behind_does_not_keep_its_restart_out(tmp_path):
    begin, end = two_rounds("a", 4)
    again = [replace(one, source=replace(one.source, run="2"), capture=f"{one.capture}+") for one in begin]
    with embedded(tmp_path, Settings(max_sources=5)) as daemon:
        assert statuses(daemon, begin + end[1:] + again) == {204}


def test_in_a_cluster_stage_2_refuses_a_job_whole_and_remembers_its_name():
    setups = [
        SETUP._replace(partition=number, partitions=2, settings=Settings(max_jobs=1)) for number in range(2)
    ]
    batches, pieces = two_rounds("a", 4)[0] + two_rounds("b", 4)[0], []
    for setup in setups:
        own = [codec.encode(one) for one in batches if partition_of(one.source.route, 2) == setup.partition]
        pieces += feed(Partition(Stage1Adapter, "events", setup), own)
    feed(second := Partition(Stage2Adapter, "summaries", setups[0]), bundled(pieces))
    ((taken, count),) = [(job.job, len(job.runs[0].sources)) for job in second.core.stage.jobs()]
    refused = Partition(Stage2Adapter, "summaries", setups[0], second.freeze()).refusals.counts
    assert (count, refused) == (4, {"b" if taken == "a" else "a": 4})
