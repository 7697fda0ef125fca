"""Several real brokers, any of which can be the controller."""

from jitterscope.daemon.kafka.access import Access
from jitterscope.daemon.kafka.broker import Broker
from tests.daemon.kafka.reading import admin


class Quorum:
    """`address`, `start` and `kill` are a Broker's, for all the nodes."""

    def __init__(self, folder, count):
        shared = {"offsets.topic.replication.factor": min(count, 3)}
        self.nodes = {
            number: Broker(folder / str(number), properties=shared | {"node.id": number})
            for number in range(1, count + 1)
        }
        voters = ",".join(f"{number}@{node.addresses['CONTROLLER']}" for number, node in self.nodes.items())
        for node in self.nodes.values():
            node.properties["controller.quorum.voters"] = voters
        self.address = ",".join(node.address for node in self.nodes.values())

    def controller(self):
        """The number of the node that leads the quorum."""
        with admin(Access(self.address)) as client:
            return client.describe_metadata_quorum()["topics"][0]["partitions"][0]["leader_id"]

    def start(self):
        stopped = [node for node in self.nodes.values() if not node.running()]
        for node in stopped:
            node.launch()
        for node in stopped:
            node.wait_until_ready()

    def kill(self):
        for node in self.nodes.values():
            node.kill()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
