"""Names and times as people read them."""

import re
import time
from collections import defaultdict
from collections.abc import Sequence

_BRACKETS = re.compile(r"<[^<>]*>|\([^()]*\)|\{[^{}]*\}")
_NOISE = re.compile(
    r"^(void )?::|^void |(\(anonymous namespace\)|<unnamed>|\{anonymous\})::|\b(at::native|at::cuda|at|c10|std)::"
)
_RETURN_TYPE = re.compile(r"^(typename )?(__)?enable_if\w*<.*?>(::type)? (?=[A-Za-z_][\w:]*[<(])")
_WRAPPER = re.compile(r"elementwise_\w*kernel\w*|^reduce_kernel|multi_tensor_apply_kernel")
_LAUNCHER = re.compile(r"^(cutlass\w*::(Kernel2?|device_kernel)|ck_tile::kentry)$")
_LAUNCHED = re.compile(r"(?<![\w:])(?!(?:\w+::)*enable_|(?:conv|gemm|kernel|flash),)[A-Za-z_][\w:]{3,}")
_LAMBDA_IN = re.compile(r"[^<]*<([A-Za-z_][\w:]*)\(.*\)::[\[{]lambda")
_TILE_ARGUMENTS = re.compile(
    r"(?:GemmShape[<,]|tuple<(?=cute::C<))((?: ?(?:cute::C<)?\d+>?,){1,2} ?(?:cute::C<)?\d+)"
)
_TILE = re.compile(r"(?<![A-Za-z0-9])(?:MT|tilesize)?\d{2,}x\d{1,4}(?:x\d{1,4})?")
_MANGLED = re.compile(r"(?:L[a-z]|E)(\d+)E(?![a-z])|[ST][0-9A-Z]*_|DF\d+.|(\d{1,3})|.", re.DOTALL | re.ASCII)
_MAX_NAME_CHARS = 4096
_OPERATION = re.compile(r"\w*Functor\w*|\w+_kernel_(?:cuda|impl)\b|\w+Ops?\b|\w+_kernel\b|\w+_functor")
_GENERIC = re.compile(
    r"elementwise|^gpu_|^[AB]?(Unary|Binary)Functor$|^(ReduceOp|reduce_kernel|multi_tensor)"
)


def printable(text: str) -> str:
    r"""A stranger's text with its control characters spelled out, safe for a terminal or a log.

    >>> print(printable("a\x1b[2J\n"))
    a\x1b[2J\n
    """
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def short_name(name: str, width: int = 60) -> str:
    """A kernel's name without its arguments. A generic wrapper keeps the operation that it runs.

    >>> short_name("void at::native::vectorized_elementwise_kernel<4, at::native::AddFunctor<float>>(int)")
    'vectorized_elementwise_kernel[AddFunctor]'
    """
    whole = _RETURN_TYPE.sub("", _NOISE.sub("", _unmangled(name[:_MAX_NAME_CHARS])))
    short, arguments = _without_brackets(whole).strip() or name, whole.partition("<")[2]
    if _LAUNCHER.match(short) and (launched := _LAUNCHED.search(arguments)):
        shapes = (re.findall("[0-9]+", shape) for shape in _TILE_ARGUMENTS.findall(arguments))
        tile = next(("x".join(sides) for sides in shapes if len(sides[0]) > 1), "")  # not a cluster's shape
        short = f"{launched[0]}[{tile}]" if tile else launched[0]
    elif _WRAPPER.search(short):
        short += next(
            (f"[{word}]" for word in _OPERATION.findall(arguments) if not _GENERIC.search(word)), ""
        )
    elif function := _LAMBDA_IN.match(whole):
        short += f"[{function[1]}]"
    return _cut(printable(short[:_MAX_NAME_CHARS]), width)


def short_names(names: Sequence[str], width: int = 60) -> list[str]:
    """For the rows of one table. Kernels that would read the same get what tells them apart.

    >>> short_names(["void scan<float, 4>(int)", "void scan<float, 8>(int)", "void gemm<int>()"])
    ['scan (4)', 'scan (8)', 'gemm']
    """
    alike: dict[str, list[str]] = defaultdict(list)
    for name in dict.fromkeys(names):
        alike[short_name(name, width)].append(name)
    shown = {}
    for short, group in alike.items():
        marks = _differences(group) if len(group) > 1 else [""]
        for place, (name, mark) in enumerate(zip(group, marks, strict=True), 1):
            mark = (
                mark if marks.count(mark) == 1 and (mark or len(group) == 1) else f"{mark} #{place}".strip()
            )
            shown[name] = f"{short_name(name, max(width - len(mark) - 3, 24))} ({mark})" if mark else short
    return [shown[name] for name in names]


def _differences(names: Sequence[str]) -> list[str]:
    """Each name's words at the first two places that set it apart from more of the rest."""
    words = [
        re.findall(r"[A-Za-z0-9]+", _NOISE.sub("", _unmangled(name[:_MAX_NAME_CHARS]))) for name in names
    ]
    marks = []
    for own in words:
        rivals, found = [other for other in words if other is not own], list[str]()
        for place, word in enumerate(own):
            left = [other for other in rivals if other[place : place + 1] == [word]]
            if len(left) < len(rivals) and len(found) < 2:
                found.append(word[:16])
            rivals = left
        marks.append(" ".join(found))
    return marks


def _without_brackets(name: str) -> str:
    for _ in range(32):
        name, found = _BRACKETS.subn("", name)
        if not found:
            break
    return name.partition("<")[0] if len(name) > 60 else name  # one that was clipped never closes


def _unmangled(name: str) -> str:
    """The words and numbers of a C++ name that its profiler could not demangle, as `function<word, ...>`."""
    if not name.startswith("_Z"):
        return name
    scopes: list[str] = []
    arguments: list[str] | None = None
    at, nested = 2, name.startswith("_ZN")
    while part := _MANGLED.match(name, at):
        at = part.end() + int(part[2] or 0)
        if part[2] and arguments is None and (nested or not scopes):
            scopes.append(name[part.end() : at])
        elif scopes and arguments is None:
            arguments = []
        elif arguments is not None and (word := part[1] or name[part.end() : at]):
            arguments.append(word)
    scopes = [scope for scope in scopes if not scope.startswith("_GLOBAL__N")]
    return f"{'::'.join(scopes)}<{', '.join(arguments or ())}>" if scopes else name


def _cut(short: str, width: int) -> str:
    """The middle is left out, but never a matrix product's tile."""
    if len(short) <= width:
        return short
    tile = _TILE.search(short)
    if not tile or len(tile[0]) > width // 2 or tile.start() >= len(short) - 20:
        return f"{short[: width - 21]}…{short[-20:]}"
    if (rest := len(short) - tile.start()) <= width // 2:
        return f"{short[: width - rest - 1]}…{short[-rest:]}"
    if tile.end() < width:
        return f"{short[: width - 1]}…"
    return f"{short[: width - len(tile[0]) - 2]}…{tile[0]}…"


def duration(ns: float) -> str:
    """
    >>> duration(1_234_567), duration(950), duration(7.2e12)
    ('1.23 ms', '950 ns', '2 h')
    """
    for unit, size in (("h", 3.6e12), ("min", 6e10), ("s", 1e9), ("ms", 1e6), ("µs", 1e3)):
        if abs(ns) >= size * (1.5 if size > 1e9 else 0.9995):
            return f"{ns / size:.3g} {unit}" if abs(ns) < 999.5 * size else f"{ns / size:,.0f} {unit}"
    return f"{ns:.0f} ns"


def ranks_phrase(ranks: list[int] | tuple[int, ...]) -> str:
    """
    >>> ranks_phrase([3]), ranks_phrase([0, 1, 2, 3, 8])
    ('rank 3', 'ranks 0-3 and 8')
    """
    runs: list[list[int]] = []
    for rank in sorted(set(ranks)):
        if runs and rank == runs[-1][-1] + 1:
            runs[-1].append(rank)
        else:
            runs.append([rank])
    words = [word for run in runs for word in ([f"{run[0]}-{run[-1]}"] if len(run) > 2 else map(str, run))]
    return ("rank " if len(set(ranks)) == 1 else "ranks ") + listed(words)


def listed(words: list[str], most: int = 6) -> str:
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def dated(time_ns: int | None, form: str = "%Y-%m-%d %H:%M:%S") -> str:
    """Empty for a clock that does not count from 1970.

    >>> dated(1_750_000_000 * 10**9), dated(5 * 10**9)
    ('2025-06-15 15:06:40 UTC', '')
    """
    return (
        time.strftime(f"{form} UTC", time.gmtime(time_ns // 10**9)) if time_ns and time_ns >= 10**18 else ""
    )
