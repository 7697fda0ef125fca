"""Jobs for the tests of pages."""

from itertools import islice

import msgspec

from jitterscope.collectors.simulator.cluster import Cluster
from jitterscope.collectors.simulator.feeds import live
from jitterscope.collectors.simulator.pipeline import Pipeline, PipelineScenario
from jitterscope.collectors.simulator.scenario import Scenario
from jitterscope.collectors.simulator.server import Fleet, ServerScenario
from jitterscope.events.capture import Capture
from tests.daemon.serving import api, send


class Running:
    """A simulated job, which goes on for as long as it is told to. A step takes about 0.45 s."""

    def __init__(self, url, job, *faults, **scenario):
        self.url, self.job, self.address = url, job, f"{url}/?job={job}"
        self._feed = live(self.simulation(job, faults, **scenario), 5e9)

    @staticmethod
    def simulation(job, faults, **scenario):
        return Cluster(
            Scenario(job, faults=faults, **{"ranks": 4, "layers": 2, "compute_ns": 400e6} | scenario)
        )

    def run(self, seconds):
        """The last batches go twice, as a repeat makes the daemon judge at once what it holds back to join."""
        ticks = [some for _, some in islice(self._feed, seconds // 5)]
        send(self.url, [batch for some in [*ticks, ticks[-1]] for batch in some])
        return self

    def findings(self):
        found = [one for one in api(self.url, "findings") if one["job"] == self.job]
        return sorted(found, key=lambda one: one["start_ns"])


class Serving(Running):
    @staticmethod
    def simulation(job, faults, **scenario):
        return Fleet(ServerScenario(job, faults=faults, **scenario))


class Pipelined(Running):
    @staticmethod
    def simulation(job, faults, **scenario):
        return Pipeline(PipelineScenario(job, faults=faults, **scenario))


def renamed(captures, old, new):
    def rename(events):
        return msgspec.structs.replace(events, names=[name.replace(old, new) for name in events.names])

    return [Capture.of(each.source, each.id, rename(each.events)) for each in captures]
