import subprocess

import pytest

from jitterscope.daemon.security import read_token
from jitterscope.daemon.sending.client import RefusedError
from jitterscope.events.errors import InputError
from tests.daemon.samples import job_batches
from tests.daemon.serving import call, embedded, post, send, total
from tests.needs import program

ONE = job_batches(ranks=1, steps=20)


@pytest.mark.parametrize(
    "data",
    [
        b"s3cr+t=",
        b"s3cr+t=\n",
        b" s3cr+t=\t\r\n\r\n",
        "s3cr+t=\r\n".encode("utf-8-sig"),
        "s3cr+t=\r\n".encode("utf-16"),
    ],
)
def test_a_token_is_the_same_however_it_was_saved(tmp_path, data):
    (path := tmp_path / "token").write_bytes(data)
    assert read_token(path) == "s3cr+t="


@pytest.mark.parametrize("data", [b"", b" \n", b"s3cr\nmore", b"Bearer s3cr", b"s3cr\xe9", b"s3cr" * 2000])
def test_a_bad_token_file_is_named_and_not_quoted(tmp_path, data):
    (path := tmp_path / "token").write_bytes(data)
    with pytest.raises(InputError) as error:
        read_token(path)
    assert str(path) in str(error.value)
    assert "s3cr" not in str(error.value).replace(str(path), "")


def test_writes_need_the_token_and_reads_do_not(tmp_path):
    (token := tmp_path / "token").write_text("right\n")
    with embedded(tmp_path / "data", token_file=token) as daemon:
        with pytest.raises(RefusedError, match=r"401.*--token-file"):
            send(daemon.url, ONE)
        for header in ("Bearer wrong", "Bearer ", "Basic right", "right", "Bearer rïght"):
            assert post(daemon.url, ONE[0], Authorization=header)[0] == 401
        assert call(f"{daemon.url}/api/v1/findings/x/accept", method="POST")[0] == 401
        assert (total(daemon.url), total(daemon.url, "writes_total", result="unauthorized")) == (0, 7)
        send(daemon.url, ONE, token_file=token)
        assert total(daemon.url) == 60


@pytest.mark.parametrize("listen", ["0.0.0.0:0", ":0", "[::]:0"])
def test_off_loopback_with_no_token_it_refuses_to_start(tmp_path, listen):
    with pytest.raises(InputError, match=r"--token-file.*--insecure"):
        embedded(tmp_path / "data", listen=listen).start()
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize("listen", ["", "localhost", "127.0.0.1:70000", "http://127.0.0.1:9470", "::1:9470"])
def test_a_bad_address_is_explained(tmp_path, listen):
    with pytest.raises(InputError, match="write it like"):
        embedded(tmp_path, listen=listen).start()


def test_tls_is_served_and_its_certificate_checked(tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    make = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [program("openssl"), *make.split(), "-out", cert, "-keyout", key], check=True, capture_output=True
    )
    with embedded(tmp_path / "data", tls_cert=cert, tls_key=key) as daemon:
        assert daemon.url.startswith("https://")
        with pytest.raises(InputError, match=r"not trusted.*--tls-ca"):
            send(daemon.url, ONE)
        with pytest.raises(InputError, match="begins with https://"):
            send(daemon.url.replace("https", "http"), ONE, patience_s=0)
        send(daemon.url, ONE, tls_ca=cert)
    with embedded(tmp_path / "data") as daemon:
        assert total(daemon.url) == 60
        with pytest.raises(InputError, match="does not speak TLS"):
            send(daemon.url.replace("http", "https"), ONE)
    with pytest.raises(InputError, match="no PEM certificate with its key"):
        embedded(tmp_path / "data", tls_cert=cert).start()
