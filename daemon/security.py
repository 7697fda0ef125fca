"""Secrets and TLS, for both ends of a connection."""

import codecs
import re
import ssl
from pathlib import Path

from jitterscope.events.errors import InputError, explaining_os_error

_MAX_SECRET_BYTES = 4096


def read_secret(path: Path, kind: str) -> str:
    """The file's text, however an editor saved it. No message may quote it."""
    with explaining_os_error(f"cannot read the {kind} file {path}"), path.open("rb") as file:
        data = file.read(_MAX_SECRET_BYTES + 1)
    if len(data) > _MAX_SECRET_BYTES:
        raise InputError(f"the {kind} file {path} is longer than {_MAX_SECRET_BYTES} bytes")
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if wide else "utf-8-sig", "replace").strip()


def read_token(path: Path) -> str:
    token = read_secret(path, "token")
    if re.fullmatch(r"[!-~]+", token):
        return token
    fault = "must hold one word of printable ASCII, and nothing else" if token else "is empty"
    raise InputError(f"the token file {path} {fault}; `openssl rand -hex 32` prints a good token")


def server_tls(certificate: Path, key: Path | None) -> ssl.SSLContext:
    """With no `key`, the certificate's file holds the key too."""

    def no_password() -> str:
        raise InputError(f"the TLS key {key or certificate} is encrypted; give one with no passphrase")

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key, no_password)
    except OSError as error:
        files = f"{certificate} and {key}" if key else certificate
        cause = "no PEM certificate with its key" if isinstance(error, ssl.SSLError) else error.strerror
        raise InputError(f"cannot use {files} for TLS: {cause}") from None
    return context


def client_tls(authority: Path | None) -> ssl.SSLContext:
    """Trusts the certificates in `authority`, or else the system's."""
    try:
        return ssl.create_default_context(cafile=authority)
    except OSError as error:
        cause = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise InputError(f"cannot use {authority} for TLS: {cause}") from None
