"""Our hold on Faust's internals: what we replace, and requests on its thread when that stops under them."""

import ast
import asyncio
import gc
import inspect
import re
from pathlib import Path
from types import SimpleNamespace

import aiokafka
import faust
import kafka
import pytest
from aiokafka.consumer.group_coordinator import GroupCoordinator
from faust.transport.drivers import aiokafka as driver

from jitterscope.daemon.kafka import app as ours
from jitterscope.daemon.kafka import host
from jitterscope.daemon.kafka.app import App, run_on


@pytest.mark.parametrize("kind", [ours._App, ours._Tables, ours._Recovery, ours._Consumer, ours._Thread])
def test_faust_still_has_each_method_that_we_replace(kind):
    """Were one renamed, ours would never be called, and nothing would say so."""
    methods = {name for name, value in vars(kind).items() if not name.startswith("__") and value is not None}
    methods -= set(vars(type("Plain", kind.__bases__, {})))
    assert methods - set(dir(kind.__base__)) <= {"end", "refusal"}


PRIVATE = {
    "_client": aiokafka.AIOKafkaConsumer,
    "_closed": kafka.KafkaAdminClient,
    "_coordinator": aiokafka.AIOKafkaConsumer,
    "_fetch_max_wait_ms": aiokafka.AIOKafkaConsumer,
    "_fetch_min_bytes": aiokafka.AIOKafkaConsumer,
    "_method_queue": driver.AIOKafkaConsumerThread,
    "_pending_exception": GroupCoordinator,
    "_producer": driver.Producer,
    "_read_offset": driver.Consumer,
    "_stopped": driver.AIOKafkaConsumerThread,
    "_thread": driver.AIOKafkaConsumerThread,
}


@pytest.mark.parametrize(("name", "owner"), [*PRIVATE.items(), ("Consumer", faust.transport.base.Transport)])
def test_the_libraries_still_use_each_attribute_that_we_read_or_assign(name, owner):
    """Assigning one that has been renamed raises nothing."""
    sources = "".join(inspect.getsource(kind) for kind in owner.__mro__ if kind.__module__ != "builtins")
    assert len(re.findall(rf"\bself\.{name}\b", sources)) >= (2 if name in PRIVATE else 1)


def test_no_private_attribute_of_a_library_is_used_unlisted():
    used = set()
    for path in Path(ours.__file__).parent.glob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
        own = {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)}
        own |= {
            one.attr
            for one in attributes
            if isinstance(one.ctx, ast.Store) and ast.unparse(one.value) == "self"
        }
        used |= {one.attr for one in attributes if re.match("_[a-z]", one.attr)} - own - {"_replace"}
    assert used == PRIVATE.keys() - {"_pending_exception"}  # that one is read by getattr


def test_an_exception_that_no_task_awaits_is_logged(caplog):
    async def fail():
        asyncio.get_running_loop().call_soon(lambda: 1 / 0)
        await asyncio.sleep(0.01)

    host._run(fail())
    asyncio.set_event_loop(None)
    assert "ZeroDivisionError" in caplog.text


def test_a_request_that_faust_cancels_is_a_failed_request_and_not_the_workers_end():
    async def cancelled(consumer):
        asyncio.current_task().cancel()
        await asyncio.sleep(60)

    async def ask():
        thread = SimpleNamespace(thread_loop=asyncio.get_running_loop(), client=object())
        app = SimpleNamespace(thread=thread)
        with pytest.raises(TimeoutError, match="stopped before it answered"):
            await App.ask(app, cancelled)

    asyncio.run(ask())


def test_work_that_a_stopping_loop_drops_is_not_warned_of(recwarn):
    async def drop():
        stopping = asyncio.new_event_loop()
        run_on(stopping, asyncio.sleep(0))
        stopping.close()

    asyncio.run(drop())
    gc.collect()
    assert [warning.message for warning in recwarn if "never awaited" in str(warning.message)] == []
