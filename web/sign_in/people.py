"""Verifies a signed JWT, and says who it names and what their groups allow."""

from collections.abc import Mapping
from typing import Any, get_args

import jwt

from ...api.tokens import Person
from ...scenarios.formats.production.projects import PersonsRole, SignIn
from .provider import NotAdmitted, Published, ask, unavailable

ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")
"""Only those with a public key. With `none` or a shared secret, anybody who can read the key set could sign."""
CLOCK_SKEW = 30
LONGEST_NAME = 200
FLAWS: dict[type[Exception], str] = {
    jwt.ExpiredSignatureError: "it has expired",
    jwt.ImmatureSignatureError: "it is not valid yet",
    jwt.InvalidAudienceError: "it is for another audience",
    jwt.InvalidIssuerError: "it is from another issuer",
    jwt.MissingRequiredClaimError: "it lacks one of the claims iss, aud and exp",
}


def invalid(why: str) -> NotAdmitted:
    return NotAdmitted(401, f"the identity token is refused, since {why}")


class People:
    """The people for whom one identity provider or proxy vouches."""

    def __init__(self, settings: SignIn) -> None:
        self.settings = settings
        self.discovery = Published(self._discover)
        self._keys = Published(self._fetch_keys)

    def assertion_in(self, headers: Mapping[str, str]) -> str | None:
        """Returns the JWT that the proxy has added to a request, which has yet to be verified."""
        if self.settings.header is None:
            return None
        value = headers.get(self.settings.header, "")
        if self.settings.header.lower() != "authorization":
            return value or None
        # The service's own tokens come in this header too.
        bearer = value.partition(" ")[2].strip()
        return bearer if bearer.count(".") == 2 else None

    def verified(self, token: str, nonce: str | None = None) -> Person:
        """Returns whom a JWT names. With a nonce, it must be the ID token of the sign-in that sent that nonce."""
        claims = self._claims(token)
        if nonce is not None and claims.get("nonce") != nonce:
            raise invalid("it belongs to another sign-in")
        if nonce is not None and claims.get("azp", self.settings.audience) != self.settings.audience:
            raise invalid("it was issued to another client")

        name = _claim(claims, self.settings.name_claim)
        # The logs give Seatrial's own decisions under the name `seatrial`.
        is_name = isinstance(name, str) and name.isprintable() and name.strip() not in ("", "seatrial")
        if not is_name or len(name) > LONGEST_NAME:
            raise invalid(f"its claim {self.settings.name_claim} holds no name")
        uses_email = "email" in (self.settings.name_claim, self.settings.groups_claim)
        if uses_email and claims.get("email_verified") in (False, "false"):
            raise invalid("its email address is not verified")

        given = _claim(claims, self.settings.groups_claim)
        groups = given if isinstance(given, list) else [given]
        known = tuple(group for group in self.settings.groups if group in groups)
        return Person(issuer=self.settings.issuer, name=name.strip(), groups=known)

    def roles_of(self, person: Person) -> dict[str, PersonsRole]:
        """Returns the highest role that a person's groups give in each project."""
        if person.issuer != self.settings.issuer:
            return {}
        grants = [grant for group in person.groups for grant in self.settings.groups.get(group, {}).items()]
        return dict(sorted(grants, key=lambda grant: get_args(PersonsRole).index(grant[1])))

    def _claims(self, token: str) -> dict[str, Any]:
        try:
            header = jwt.get_unverified_header(token)
        except (jwt.PyJWTError, ValueError, RecursionError):
            raise invalid("it is no JWT") from None
        if header.get("alg") not in ALGORITHMS:
            raise invalid("it is not signed with a public-key algorithm")
        claims = self._decoded(token, header, self._keys.get())
        if claims is None:
            # The provider may have begun to sign with a new key.
            claims = self._decoded(token, header, self._keys.get(outdated=True))
        if claims is None:
            raise invalid("none of the provider's keys signed it")
        return claims

    def _decoded(self, token: str, header: dict[str, Any], key_set: dict[str, Any]) -> dict[str, Any] | None:
        """Returns a token's claims, or None if no key of this set signed it."""
        algorithm = header["alg"]
        for key in key_set["keys"]:
            is_for_it = key.get("use", "sig") == "sig" and key.get("alg", algorithm) == algorithm
            if not is_for_it or header.get("kid") not in (None, key.get("kid")):
                continue
            try:
                return jwt.decode(
                    token,
                    jwt.PyJWK(key, algorithm),
                    algorithms=[algorithm],
                    audience=self.settings.audience,
                    issuer=self.settings.issuer,
                    leeway=CLOCK_SKEW,
                    options={"require": ["iss", "aud", "exp"]},
                )
            except (jwt.InvalidSignatureError, jwt.InvalidKeyError, jwt.PyJWKError, KeyError, TypeError, ValueError):
                continue
            except jwt.PyJWTError as flaw:
                raise invalid(FLAWS.get(type(flaw), "it is malformed")) from None
        return None

    def _discover(self) -> dict[str, Any]:
        found = ask("GET", f"{self.settings.issuer.rstrip('/')}/.well-known/openid-configuration")
        if found.get("issuer") != self.settings.issuer:
            raise unavailable("gives another issuer than `sign_in.issuer`; compare them to the last slash")
        return found

    def _fetch_keys(self) -> dict[str, Any]:
        keys = ask("GET", self.settings.keys or self.discovery.get().get("jwks_uri")).get("keys")
        if not isinstance(keys, list):
            raise unavailable("publishes no JSON Web Key Set at that address")
        return {"keys": [key for key in keys if isinstance(key, dict)]}


def _claim(claims: dict[str, Any], name: str) -> Any:
    """A claim's own name may hold dots, as an address does."""
    if name in claims:
        return claims[name]
    outer, _, inner = name.partition(".")
    return _claim(claims[outer], inner) if isinstance(claims.get(outer), dict) else None
