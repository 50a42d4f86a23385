"""OpenID Connect's authorization code flow, with PKCE, state and nonce."""

import base64
import hashlib
import hmac
import secrets
import time
from urllib.parse import quote, urlencode

from ...api.tokens import Person
from ...common.errors import BadInput, WrongKey
from ...common.models import Frozen
from ...common.settings import SETTINGS
from ...evidence.secrets.keys import Keys
from ...gateway.addresses import is_protected
from .people import People
from .provider import NotAdmitted, ask, error_code, unavailable

CALLBACK = "/login/callback"
ATTEMPT_LASTS = 600


class PendingSignIn(Frozen):
    """A sign-in that is under way. The browser keeps it in an encrypted cookie, so any replica can finish it."""

    state: str
    nonce: str
    verifier: str
    wanted: str
    expires: float


class OpenIdClient:
    """Sends a browser to the provider, and learns who it was when it comes back."""

    def __init__(self, people: People, keys: Keys) -> None:
        address = SETTINGS.public_url
        if address is None or not is_protected(address):
            raise BadInput(
                "set SEATRIAL_PUBLIC_URL to the console's https:// address, to which people return from signing in"
            )
        self._people, self._keys = people, keys
        self._client_id, self._secret = people.settings.audience, SETTINGS.client_secret
        self._callback = address + CALLBACK
        self.is_secure = address.startswith("https:")

    def begin(self, wanted: str) -> tuple[str, str]:
        """Returns where the browser must go, and the cookie that it must bring back."""
        endpoint = self._people.discovery.get().get("authorization_endpoint")
        if not isinstance(endpoint, str) or not is_protected(endpoint):
            raise unavailable("names no https:// address at which to sign in")
        state, nonce, verifier = (secrets.token_urlsafe(32) for _ in range(3))
        attempt = PendingSignIn(
            state=state, nonce=nonce, verifier=verifier, wanted=wanted, expires=time.time() + ATTEMPT_LASTS
        )
        challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).rstrip(b"=")
        query = {
            "response_type": "code",
            "client_id": self._client_id,
            "redirect_uri": self._callback,
            "scope": " ".join(dict.fromkeys(["openid", *self._people.settings.scopes])),
            "state": state,
            "nonce": nonce,
            "code_challenge": challenge.decode(),
            "code_challenge_method": "S256",
        }
        separator = "&" if "?" in endpoint else "?"
        return endpoint + separator + urlencode(query), self._keys.encrypt(attempt.model_dump_json()).hex()

    def attempt_of(self, cookie: str, state: str) -> PendingSignIn:
        """Returns the sign-in that this browser began, if that is the one which the provider has answered."""
        try:
            attempt = PendingSignIn.model_validate_json(self._keys.decrypt(bytes.fromhex(cookie)))
        except (ValueError, WrongKey):
            attempt = None
        if (
            not attempt
            or attempt.expires < time.time()
            or not hmac.compare_digest(attempt.state.encode(), state.encode())
        ):
            raise NotAdmitted(401, "this sign-in was not begun here, or took too long; try again")
        return attempt

    def finish(self, attempt: PendingSignIn, code: str, error: str) -> Person:
        if error or not code:
            raise NotAdmitted(401, f"the identity provider did not sign you in: {error_code(error)}")
        provider = self._people.discovery.get()
        form = {
            "grant_type": "authorization_code",
            "code": code,
            "redirect_uri": self._callback,
            "code_verifier": attempt.verifier,
        }
        methods, login = provider.get("token_endpoint_auth_methods_supported"), None
        if not self._secret:
            form["client_id"] = self._client_id
        elif isinstance(methods, list) and "client_secret_basic" not in methods:
            form |= {"client_id": self._client_id, "client_secret": self._secret}
        else:
            login = (quote(self._client_id, safe=""), quote(self._secret, safe=""))
        token = ask("POST", provider.get("token_endpoint"), data=form, auth=login).get("id_token")
        if not isinstance(token, str):
            raise unavailable("sent no ID token")
        return self._people.verified(token, attempt.nonce)
