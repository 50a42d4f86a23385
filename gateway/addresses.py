"""The service's own public address, and which addresses are safe to trust."""

import ipaddress
import os
import re
from urllib.parse import urlsplit

from ..common.errors import BadInput

PUBLIC_URL = "SEATRIAL_PUBLIC_URL"


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def is_protected(address: str) -> bool:
    """Whether nobody on the way can read or change what is exchanged with an address."""
    try:
        parts = urlsplit(address)
    except ValueError:
        return False
    if parts.scheme == "http":
        return is_loopback(parts.hostname)
    return parts.scheme == "https" and bool(parts.hostname)


def public_url() -> str | None:
    """Returns the address at which people reach the console, if it is known."""
    given = os.environ.get(PUBLIC_URL, "").strip().rstrip("/")
    if given and not re.fullmatch(r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?", given):
        raise BadInput(f"{PUBLIC_URL} must be an address with no path, such as https://seatrial.example.com")
    return given or None
