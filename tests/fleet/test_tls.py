"""Temporal's TLS and API-key settings, through a loopback proxy, since its dev server has neither."""

import asyncio
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress

import pytest
from hpack.huffman import HuffmanEncoder
from hpack.huffman_constants import REQUEST_CODES, REQUEST_CODES_LENGTH

from tenuto.util.tasks import cancel
from tests.support.chat_server import ChatServer
from tests.support.cli import finish
from tests.support.fleet import Fleet, free_port, results_of

pytestmark = pytest.mark.fleet
KEY = "temporal-key-0123456789"


def make_certificate(folder, name):
    subject = ["-subj", f"/CN={name}", "-addext", f"subjectAltName=DNS:{name}"]
    kind = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-addext", "basicConstraints=CA:FALSE"]
    files = folder / f"{name}.pem", folder / f"{name}.key"
    command = ["openssl", "req", "-x509", "-nodes", *kind, *subject, "-out", files[0], "-keyout", files[1]]
    subprocess.run(command, check=True, capture_output=True)
    return tuple(map(str, files))


@contextmanager
def tls_proxy(context, port):
    """Yields its address, and what each client sent through it."""
    streams, loop, address = [], asyncio.new_event_loop(), ("127.0.0.1", free_port())

    async def copy(reader, writer, kept):
        with suppress(OSError):
            while data := await reader.read(65536):
                kept += data
                writer.write(data)
        writer.close()

    async def serve(client_in, client_out):
        server_in, server_out = await asyncio.open_connection("127.0.0.1", port)
        streams.append(sent := bytearray())
        await asyncio.gather(copy(client_in, server_out, sent), copy(server_in, client_out, bytearray()))

    server = loop.run_until_complete(asyncio.start_server(serve, *address, ssl=context))
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield "{}:{}".format(*address), streams
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        server.close()
        loop.run_until_complete(cancel(asyncio.all_tasks(loop), 5))
        loop.close()


def test_workers_and_submitters_use_mutual_tls_and_send_the_api_key(url, temporal, tmp_path):
    server, client = make_certificate(tmp_path, "temporal.test"), make_certificate(tmp_path, "client.test")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*server)
    context.load_verify_locations(client[0])
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])
    env = {
        "TEMPORAL_API_KEY": KEY,
        "TEMPORAL_TLS_SERVER_NAME": "temporal.test",
        "TEMPORAL_TLS_SERVER_CA_CERT_PATH": server[0],
        "TEMPORAL_TLS_CLIENT_CERT_PATH": client[0],
        "TEMPORAL_TLS_CLIENT_KEY_PATH": client[1],
    }
    with (
        tls_proxy(context, temporal.port) as (address, streams),
        Fleet(url, address, tmp_path) as fleet,
        ChatServer(["Secure"]) as provider,
    ):
        worker = fleet.worker(*provider.flags, env=env)
        done = results_of(fleet.submit("--id", "a", "Go", env=env))
        distrustful = finish(fleet.submit("Go", env=env | {"TEMPORAL_TLS_SERVER_CA_CERT_PATH": client[0]}))
    header = HuffmanEncoder(REQUEST_CODES, REQUEST_CODES_LENGTH).encode(f"Bearer {KEY}".encode())
    assert sum(header in sent for sent in streams) >= 2, "the worker and the submitter each sent the key"
    assert done.results["a"]["answer"] == "Secure"
    assert distrustful.returncode == 1
    assert f"Can't use Temporal at {address}" in distrustful.stderr
    assert "certificate" in distrustful.stderr.lower(), distrustful.stderr
    assert KEY not in worker.log() + done.stderr + distrustful.stderr
