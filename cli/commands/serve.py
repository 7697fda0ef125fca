"""`jitterscope serve`"""

import sys
import time
from dataclasses import dataclass
from pathlib import Path

import click

from jitterscope.cli import options, parse
from jitterscope.cli.history import Keeping, Notifying, history_options, notification_options
from jitterscope.cli.judging import Judging, adopt_after, judging_options, stats
from jitterscope.cli.kafka import Kafka, NewTopics, kafka_options, session_timeout, topic_options
from jitterscope.cli.options import option_with_variable, together
from jitterscope.cli.signals import stop_on_signals
from jitterscope.events.errors import InputError

_COUNT = parse.Count(1, 10**9)


@dataclass(frozen=True)
class Security:
    token_file: Path | None
    insecure: bool
    tls_cert: Path | None
    tls_key: Path | None


security_options = together(
    "security",
    Security,
    option_with_variable("--token-file", type=parse.FILE, help="Holds the token that writes must bear."),
    option_with_variable("--insecure", is_flag=True, help="Take writes with no token, even off loopback."),
    option_with_variable("--tls-cert", type=parse.FILE, help="Serve https with this PEM chain."),
    option_with_variable("--tls-key", type=parse.FILE, help="The certificate's key."),
)


@dataclass(frozen=True)
class Limits:
    disk_bytes: int
    request_bytes: int
    jobs: int
    sources: int
    kernel_series: int | None


limit_options = together(
    "limits",
    Limits,
    option_with_variable(
        "--max-disk",
        "disk_bytes",
        default="1GiB",
        type=parse.SIZE.within("1MB"),
        help="The most disk space for the log and snapshots.",
    ),
    option_with_variable(
        "--max-request",
        "request_bytes",
        default="8MiB",
        type=parse.SIZE.within("1kB"),
        help="The largest batch to take.",
    ),
    option_with_variable("--max-jobs", "jobs", type=_COUNT, default=1_000, help="The most jobs at once."),
    option_with_variable(
        "--max-sources", "sources", type=_COUNT, default=20_000, help="The most sources at once."
    ),
    option_with_variable(
        "--kernel-series",
        type=parse.Count(0, 24),
        show_default="24",
        help="How many of a job's heaviest kernels have metrics.",
    ),
)


@click.command
@option_with_variable(
    "--listen", metavar="HOST:PORT", default=options.DEFAULT_ADDRESS, help="Where to serve HTTP."
)
@option_with_variable(
    "--data-dir", type=parse.DIR, show_default=options.STATE_DIR, help="Holds the log, snapshots and history."
)
@option_with_variable(
    "--watch", type=parse.DIR, help="Take in the trace files that appear below this folder."
)
@option_with_variable(
    "--watch-settle",
    "settle_s",
    default="3s",
    type=parse.SECONDS,
    help="Take a folder's new files once none has changed for this long.",
)
@options.comm_patterns
@option_with_variable(
    "--deadline",
    "deadlines_ns",
    metavar="JOB=TIME",
    multiple=True,
    callback=parse.job_deadlines_ns,
    help="Export this job's margin to a deadline. May be repeated.",
)
@options.log_format
@options.log_level
@judging_options
@adopt_after
@stats
@security_options
@limit_options
@history_options
@notification_options
@kafka_options
@session_timeout
@topic_options
def serve(
    listen: str,
    data_dir: Path | None,
    watch: Path | None,
    settle_s: float,
    comm_patterns: tuple[str, ...],
    deadlines_ns: dict[str, int],
    log_format: str,
    log_level: str,
    judging: Judging,
    adopt_ns: int,
    stats: str,
    security: Security,
    limits: Limits,
    keeping: Keeping,
    notifying: Notifying,
    kafka: Kafka,
    session_s: float,
    topics: NewTopics,
) -> None:
    """Run the daemon, with its live page, findings and metrics.

    It takes in kernels from `run`, `agent` and `send`, or from a folder. With --kafka it is one worker of a cluster.

    \b
    Examples:
      jitterscope serve --data-dir data --watch traces
      jitterscope serve --kafka 127.0.0.1:9092
    """
    stop = stop_on_signals()

    import gc
    import logging

    from jitterscope.daemon.embedded.host import EmbeddedHost
    from jitterscope.daemon.hosting.host import Host
    from jitterscope.daemon.messages import log_to_stderr
    from jitterscope.daemon.watch.watcher import Watcher
    from jitterscope.daemon.web.endpoint import Endpoint
    from jitterscope.daemon.web.server import Daemon
    from jitterscope.processors.measure.stats.selection import choose

    settings = judging.settings(adopt_ns=adopt_ns, max_jobs=limits.jobs, max_sources=limits.sources)
    data_dir, backend = data_dir or options.state_dir(), choose(stats)
    host: Host
    if access := kafka.access():
        from jitterscope.daemon.kafka.host import KafkaHost
        from jitterscope.daemon.kafka.options import Options

        host = KafkaHost(Options(access, settings, topics.layout(), backend, session_s, keeping.retention()))
        place = f"as a worker on the topics {access.prefix}-* at {access.brokers}"
        if watch:
            _make_folder(data_dir)
    else:
        host = EmbeddedHost(
            data_dir,
            settings,
            backend=backend,
            max_disk_bytes=limits.disk_bytes,
            retention=keeping.retention(),
        )
        place = f"with data in {data_dir}"
    daemon = Daemon(
        host,
        Endpoint(
            listen,
            security.token_file,
            security.insecure,
            security.tls_cert,
            security.tls_key,
            limits.request_bytes,
            notifying.public_url,
        ),
        Watcher(watch, data_dir, settle_s=settle_s, comm_patterns=comm_patterns) if watch else None,
        deadlines_ns,
        limits.kernel_series,
        notifying.webhook(),
    )
    log_to_stderr(as_json=log_format == "json", level=log_level)
    log = logging.getLogger(__name__)
    # The state is large and holds no cycles, and by default Python would search all of it every few scrapes.
    gc.set_threshold(50_000)
    gc.freeze()
    with daemon:
        log.info("serving on %s %s%s", daemon.url, place, f", watching {watch}" if watch else "")
        while not stop.is_set() and daemon.running():
            time.sleep(0.1)
    if not stop.is_set():
        sys.exit(1)
    log.info("stopped")


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the data folder {folder}: {error.strerror}") from None
