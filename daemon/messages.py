"""The daemon's messages on stderr, as text or as a line of JSON each."""

import json
import logging
from asyncio import CancelledError
from collections import Counter
from datetime import UTC, datetime

from jitterscope.events.text import printable

KAFKA_LIBRARIES = ("kafka", "aiokafka", "faust", "mode")
_REPEATS = 3
_REPEAT_S = 60.0


class _Lines(logging.Formatter):
    def __init__(self, as_json: bool, debug: bool) -> None:
        super().__init__()
        self._as_json, self._debug = as_json, debug

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"
        level, message = record.levelname.lower(), record.getMessage()
        trace = self.formatException(record.exc_info) if record.exc_info else ""
        if not _is_ours(record):
            message = f"{record.name}: {message}"
        # These log a traceback for each retry, so only its last line is shown unless more is asked for.
        if not self._debug and record.name.partition(".")[0] in KAFKA_LIBRARIES:
            cause = f" ({record.exc_info[1]!r})" if record.exc_info else ""
            message, trace = message.partition("\n")[0][:1000] + cause, ""
        if left_out := getattr(record, "left_out", 0):
            message += f" ({left_out} more like this were left out)"
        if self._as_json:
            line = {"time": time, "level": level, "message": message}
            return json.dumps(line | ({"exception": trace} if trace else {}))
        # Messages quote job and file names, which must not forge a line or drive the terminal.
        return "\n    ".join(map(printable, [f"{time} {level}: {message}", *trace.splitlines()]))


class _Repeats(logging.Filter):
    """Lets a warning or an error through three times a minute. The next one says how many were left out.

    Ours repeat if their text does. A library's, and those with a traceback, if one line of code logs them.
    """

    def __init__(self) -> None:
        super().__init__()
        self._counts: Counter[object] = Counter()
        self._left_out: dict[object, int] = {}
        self._minute = 0

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING:
            return True
        if (minute := int(record.created // _REPEAT_S)) != self._minute:
            counts, self._counts, self._minute = self._counts, Counter(), minute
            self._left_out = {key: count - _REPEATS for key, count in counts.items() if count > _REPEATS}
        by_text = _is_ours(record) and not record.exc_info
        key = record.getMessage() if by_text else (record.name, record.pathname, record.lineno)
        self._counts[key] += 1
        record.left_out = self._left_out.pop(key, 0)
        return self._counts[key] <= _REPEATS


def log_to_stderr(as_json: bool = False, level: str = "info") -> None:
    """Libraries are one level quieter than jitterscope at `debug` and `info`: their `debug` may show secrets."""
    number = logging.getLevelNamesMapping()[level.upper()]
    handler = logging.StreamHandler()
    handler.setFormatter(_Lines(as_json, number == logging.DEBUG))
    if number > logging.DEBUG:  # Faust calls each task that is cancelled at a clean stop a crash
        handler.addFilter(lambda line: not (line.exc_info and isinstance(line.exc_info[1], CancelledError)))
    handler.addFilter(_Repeats())
    libraries = logging.INFO if number == logging.DEBUG else max(number, logging.WARNING)
    logging.basicConfig(handlers=[handler], level=libraries, force=True)
    for name in KAFKA_LIBRARIES:
        logging.getLogger(name).setLevel(libraries)
    logging.getLogger("jitterscope").setLevel(number)
    logging.captureWarnings(True)


def _is_ours(record: logging.LogRecord) -> bool:
    return record.name.startswith("jitterscope")
