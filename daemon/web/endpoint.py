"""Where the daemon listens, and who may write to it."""

import errno
import ipaddress
import re
import socket
from dataclasses import dataclass
from pathlib import Path

from jitterscope.events.errors import InputError


@dataclass(frozen=True)
class Endpoint:
    listen: str = "127.0.0.1:9470"
    """HOST:PORT. Port 0 takes a free one."""
    token_file: Path | None = None
    insecure: bool = False
    tls_cert: Path | None = None
    tls_key: Path | None = None
    max_request_bytes: int = 8 * 2**20
    public_url: str | None = None

    def bind(self) -> socket.socket:
        """A listening socket. Clients that come before the daemon is ready wait in its queue."""
        host, port = self._address()
        if self.tls_key and not self.tls_cert:
            raise InputError("--tls-key needs --tls-cert")
        try:
            # IPv4 first: "localhost" has both, and most clients are given 127.0.0.1.
            family, _, _, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
            if not (ipaddress.ip_address(address[0]).is_loopback or self.token_file or self.insecure):
                raise InputError(
                    f"anyone who reaches {self.listen} could write to the daemon; "
                    "give --token-file FILE, or --insecure if you trust the network"
                )
            both = address[0] == "::" and socket.has_dualstack_ipv6()
            return socket.create_server(address, family=family, backlog=1024, dualstack_ipv6=both)
        except (OSError, UnicodeError) as error:
            cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
            if getattr(error, "errno", None) == errno.EADDRINUSE:
                cause = "the port is already in use"
            raise InputError(f"cannot listen on {self.listen}: {cause}; give another --listen") from None

    def page_url(self, port: int) -> str:
        """Where other people are taken to reach it."""
        everywhere = self._address()[0] in ("0.0.0.0", "::")
        return self.public_url or self.url(port, socket.gethostname() if everywhere else "")

    def url(self, port: int, host: str = "") -> str:
        host = host or self._address()[0]
        return f"{'https' if self.tls_cert else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"

    def _address(self) -> tuple[str, int]:
        """As with Prometheus, ":PORT" is every interface. A bare port is on loopback."""
        match = re.fullmatch(r"(?:(\[[^\]]+\]|[^:/\s]*):)?([0-9]{1,5})", self.listen.strip())
        if not match or int(match[2]) > 65535:
            raise InputError(f"--listen {self.listen!r} is no address; write it like 127.0.0.1:9470")
        return "127.0.0.1" if match[1] is None else match[1].strip("[]") or "0.0.0.0", int(match[2])
