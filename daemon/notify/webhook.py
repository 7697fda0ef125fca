"""The address that findings are posted to. It is a secret, so no message may hold any part of it."""

import os
import re
import ssl
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

import aiohttp

from jitterscope.daemon.security import read_secret
from jitterscope.events.errors import InputError

TIMEOUT_S = 10.0


class PostError(Exception):
    def __init__(self, reason: str, retry_after_s: float = 0) -> None:
        super().__init__(reason)
        self.retry_after_s = retry_after_s


@dataclass(frozen=True)
class Webhook:
    url: str = field(repr=False)
    after_ns: int
    """How long a finding must have been open."""

    @classmethod
    def read(cls, path: Path, after_ns: int) -> Self:
        url = read_secret(path, "webhook")
        if not is_web_address(url):
            fault = "must hold one URL that begins with https:// or http://, and nothing else"
            raise InputError(f"the webhook file {path} {fault if url else 'is empty'}")
        return cls(url, after_ns)

    async def post(self, session: aiohttp.ClientSession, body: bytes) -> None:
        """One attempt. Raises PostError. The client's own errors quote the URL, so only their kind is told."""
        try:
            async with session.post(
                self.url,
                data=body,
                headers={"Content-Type": "application/json"},
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=TIMEOUT_S),
            ) as response:
                status, wait = response.status, response.headers.get("Retry-After", "")
        except TimeoutError:
            raise PostError(f"no answer in {TIMEOUT_S:.0f} s") from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise PostError(_kind_of(error)) from None
        if not 200 <= status < 300:
            raise PostError(f"it answered {status}", int(wait) if re.fullmatch("[0-9]{1,6}", wait) else 0)


def is_web_address(url: str) -> bool:
    """
    >>> [is_web_address(url) for url in ("https://a.example/b?c", "a.example/b", "http://a:port", "http://a b")]
    [True, False, False, False]
    """
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return bool(re.fullmatch("[!-~]+", url))
    return False


def _kind_of(error: Exception) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return "its certificate is not trusted"
    if isinstance(error, ssl.SSLError):
        return "TLS failed"
    number = getattr(error, "errno", None) or 0
    return os.strerror(number) if number > 0 else "its host is unknown" if number else type(error).__name__
