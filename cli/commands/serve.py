"""`jitterscope serve`"""

import sys
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated

import click

from jitterscope.cli import options, parse
from jitterscope.cli.declare import command, option
from jitterscope.cli.history import Keeping, Notifying
from jitterscope.cli.judging import AdoptNs, Judging, Stats
from jitterscope.cli.kafka import Kafka, NewTopics, SessionS
from jitterscope.cli.signals import stop_on_signals
from jitterscope.events.errors import InputError

_option = partial(option, variable=True)
_security = partial(_option, heading="Security")
_limit = partial(_option, heading="Limits")
_COUNT = click.IntRange(1, 10**9)


@dataclass(frozen=True)
class Security:
    token_file: Annotated[
        Path | None, _security("--token-file", "FILE", "Holds the token that writes must bear.", type=Path)
    ]
    insecure: Annotated[bool, _security("--insecure", None, "Take writes with no token, even off loopback.")]
    tls_cert: Annotated[
        Path | None, _security("--tls-cert", "FILE", "Serve https with this PEM chain.", type=Path)
    ]
    tls_key: Annotated[Path | None, _security("--tls-key", "FILE", "The certificate's key.", type=Path)]


@dataclass(frozen=True)
class Limits:
    disk_bytes: Annotated[
        int,
        _limit(
            "--max-disk",
            "SIZE",
            "The most for the log and snapshots.",
            default="1GiB",
            parse=parse.within(parse.size_bytes, "1MB"),
        ),
    ]
    request_bytes: Annotated[
        int,
        _limit(
            "--max-request",
            "SIZE",
            "The largest batch to take.",
            default="8MiB",
            parse=parse.within(parse.size_bytes, "1kB"),
        ),
    ]
    jobs: Annotated[int, _limit("--max-jobs", "N", "The most jobs at once.", type=_COUNT, default=1_000)]
    sources: Annotated[
        int, _limit("--max-sources", "N", "The most sources at once.", type=_COUNT, default=20_000)
    ]
    kernel_series: Annotated[
        int | None,
        _limit(
            "--kernel-series",
            "N",
            "How many of a job's heaviest kernels have metrics.",
            type=click.IntRange(0, 24),
            unset="24",
        ),
    ]


@command
def serve(
    listen: Annotated[
        str, _option("--listen", "HOST:PORT", "Where to serve HTTP.", default="127.0.0.1:9470")
    ],
    data_dir: Annotated[
        Path | None,
        _option(
            "--data-dir", "DIR", "Holds the log, snapshots and history.", type=Path, unset=options.STATE_DIR
        ),
    ],
    watch: Annotated[
        Path | None,
        _option("--watch", "DIR", "Take in the trace files that appear below this folder.", type=Path),
    ],
    settle_s: Annotated[
        float,
        _option(
            "--watch-settle",
            "TIME",
            "Take a folder's new files once none has changed for this long.",
            default="3s",
            parse=parse.duration_s,
        ),
    ],
    comm_patterns: options.CommPatterns,
    deadlines_ns: Annotated[
        dict[str, int],
        _option(
            "--deadline",
            "JOB=TIME",
            "Export this job's margin to a deadline. May be repeated.",
            multiple=True,
            parse=parse.job_deadlines_ns,
        ),
    ],
    log_format: options.LogFormat,
    log_level: options.LogLevel,
    judging: Judging,
    adopt_ns: AdoptNs,
    stats: Stats,
    security: Security,
    limits: Limits,
    keeping: Keeping,
    notifying: Notifying,
    kafka: Kafka,
    session_s: SessionS,
    topics: NewTopics,
) -> None:
    """Run the daemon, with its live page, findings and metrics.

    It takes in kernels from `run`, `agent` and `send`, or from a folder. With --kafka it is one worker of a cluster.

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
