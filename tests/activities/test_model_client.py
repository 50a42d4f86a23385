"""The client that an agent is given puts off reading certificates, and still checks each server's."""

import asyncio
import ssl
import subprocess

import openai
import pytest

from kit.model import Server
from seatrial.agent.model_client import openai_client


class OverTls(Server):
    def get_request(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain("certificate.pem", "key.pem")
        connection, address = super().get_request()
        return context.wrap_socket(connection, server_side=True), address


@pytest.mark.parametrize("asynchronous", [False, True])
def test_only_a_trusted_server_is_reached(project, monkeypatch, asynchronous):
    make = "openssl req -x509 -newkey ed25519 -nodes -keyout key.pem -out certificate.pem -subj /CN=test"
    subprocess.run([*make.split(), "-addext", "subjectAltName=IP:127.0.0.1"], check=True, capture_output=True)

    async def list_models(client):
        return await client.models.list()

    def models():
        client = openai_client(asynchronous).with_options(base_url=server.url.replace("http", "https"), max_retries=0)
        return (asyncio.run(list_models(client)) if asynchronous else client.models.list()).data

    with OverTls(lambda _: (200, {"object": "list", "data": []}, {"connection": "close"})) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "key")
        with pytest.raises(openai.APIConnectionError):
            models()
        monkeypatch.setenv("SSL_CERT_FILE", "certificate.pem")
        assert models() == []
