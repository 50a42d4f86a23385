"""A stand-in identity provider, which is as strict as OpenID Connect asks, and the service on a real socket."""

import base64
import hashlib
import secrets
import socket
import threading
import time
from contextlib import contextmanager
from urllib.parse import parse_qsl, unquote_plus, urlencode, urlsplit

import httpx2
import jwt
import uvicorn
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from kit.model import Server
from seatrial.api.temporal.watchdog import Watchdog
from seatrial.scenarios.formats.config import load_config
from seatrial.web.access import Tokens
from seatrial.web.app import create_app
from seatrial.web.rates import RateLimit
from seatrial.web.service import Service

CLIENT, SECRET = "seatrial-console", "s3cret+of/the client%"
GROUPS = {"staff": {"default": "viewer"}, "on-call": {"default": "operator"}, "team-a": {"a": "pipeline"}}


class IdentityProvider(Server):
    def __init__(self):
        super().__init__()
        self.claims = {"email": "kim@example.org", "groups": ["on-call", "staff", "unknown"]}
        self.secret, self.methods = SECRET, ["client_secret_basic"]
        self.discovered, self.issued, self.key_fetches, self.is_down = {}, [], 0, False
        self.flaws, self._codes = {}, {}
        self.rotate()

    def rotate(self, algorithm="ES256"):
        self.key, self.algorithm, self.kid = new_key(algorithm), algorithm, secrets.token_hex(4)

    def settings(self, **more):
        return {"issuer": self.url, "audience": CLIENT, "groups": GROUPS, **more}

    def token(self, key=None, algorithm=None, **changes):
        """A claim that is changed to None is left out."""
        claims = {"iss": self.url, "aud": CLIENT, "sub": "1", "exp": time.time() + 600} | self.claims | changes
        claims = {name: value for name, value in claims.items() if value is not None}
        key = None if algorithm == "none" else key or self.key
        self.issued.append(jwt.encode(claims, key, algorithm or self.algorithm, {"kid": self.kid}))
        return self.issued[-1]

    def respond(self, request):
        address = urlsplit(request.path)
        if self.is_down:
            return None
        if address.path == "/.well-known/openid-configuration":
            paths = {"authorization_endpoint": "authorize", "token_endpoint": "token", "jwks_uri": "keys"}
            found = {name: f"{self.url}/{path}" for name, path in paths.items()}
            return found | {"issuer": self.url, "token_endpoint_auth_methods_supported": self.methods} | self.discovered
        if address.path == "/keys":
            self.key_fetches += 1
            key = jwt.get_algorithm_by_name(self.algorithm).to_jwk(self.key.public_key(), as_dict=True)
            return {"keys": [key | {"kid": self.kid}]}
        if address.path == "/authorize":
            asked, code = dict(parse_qsl(address.query)), secrets.token_hex(16)
            assert (asked["response_type"], asked["code_challenge_method"]) == ("code", "S256")
            assert asked["client_id"] == CLIENT and "openid" in asked["scope"].split()
            self._codes[code] = asked
            self.issued.append(code)
            return (
                302,
                {},
                {"location": f"{asked['redirect_uri']}?{urlencode({'code': code, 'state': asked['state']})}"},
            )
        return self._redeem(request, dict(parse_qsl(request.raw.decode())))

    def _redeem(self, request, form):
        login = (form.get("client_id"), form.get("client_secret"))
        if self.secret and "client_secret_basic" in self.methods:
            basic = base64.b64decode(request.headers.get("authorization", "").removeprefix("Basic ")).decode()
            login = tuple(map(unquote_plus, basic.split(":")))
        if login != (CLIENT, self.secret):
            return 401, {"error": "invalid_client", "error_description": f"not {login}"}, {}
        asked = self._codes.pop(form["code"], {})
        challenge = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).rstrip(b"=")
        if (asked.get("code_challenge"), asked.get("redirect_uri")) != (challenge.decode(), form["redirect_uri"]):
            return 400, {"error": "invalid_grant"}, {}
        return {"token_type": "Bearer", "id_token": self.token(**{"nonce": asked["nonce"]} | self.flaws)}


def new_key(algorithm="ES256"):
    return ec.generate_private_key(ec.SECP256R1()) if algorithm == "ES256" else rsa.generate_private_key(65537, 2048)


@contextmanager
def console(project, monkeypatch, sign_in):
    """Serves the application with these settings, and yields a client of it that keeps cookies."""
    project.write("seatrial.yaml", {"sign_in": sign_in})
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url, store = f"http://127.0.0.1:{listener.getsockname()[1]}", project.store
        monkeypatch.setenv("SEATRIAL_PUBLIC_URL", url)
        tokens = Tokens(store, load_config(project.path).sign_in)
        app = create_app(Service(store, Watchdog(None, store), tokens, RateLimit(10_000)))
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off"))
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            with httpx2.Client(base_url=url, timeout=30) as browser:
                yield browser
        finally:
            server.should_exit = True
            thread.join()
