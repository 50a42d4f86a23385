"""Seatrial's own settings. Each property reads the variable of its name, as `home` reads `SEATRIAL_HOME`.

A variable is read and checked whenever it is used, so a bad one stops only the commands that need it.
Nothing is kept, and no error quotes a secret. An empty variable counts as one that is not set.
"""

import ipaddress
import os
import re
from pathlib import Path
from urllib.parse import urlsplit

from .errors import BadInput


class Settings:
    """The variables that configure Seatrial. The manual's list of them is made from these docstrings."""

    @property
    def home(self) -> Path:
        """The folder in which state is kept. By default, `.seatrial`."""
        return Path(_read("SEATRIAL_HOME") or ".seatrial").resolve()

    @property
    def database_url(self) -> str | None:
        """The database's address. By default, an SQLite file in the home folder."""
        return _read("SEATRIAL_DATABASE_URL")

    @property
    def key(self) -> str | None:
        """The store's key. By default, it is kept in the file `key` in the home folder."""
        return _read("SEATRIAL_KEY")

    @property
    def new_key(self) -> str | None:
        """The key to which `seatrial rekey` moves the store."""
        key = _read("SEATRIAL_NEW_KEY")
        if key and key.strip().splitlines() != [key]:
            raise BadInput("SEATRIAL_NEW_KEY must be one line, with no space at either end")
        return key

    @property
    def project_name(self) -> str | None:
        """The project on which a command beside the service works."""
        return _read("SEATRIAL_PROJECT_NAME")

    @property
    def server(self) -> str | None:
        """The address of the service that commands use in place of a database."""
        address = os.environ.get("SEATRIAL_SERVER", "").strip()
        if address and not _is_web_address(address):
            raise BadInput("SEATRIAL_SERVER must be an address such as https://seatrial.example.com")
        return address or None

    @property
    def server_patience(self) -> float:
        """How long a command keeps trying to reach the service. By default, `2m`."""
        from .inputs.declared import parse_duration  # It loads pydantic, which `--help` does without.

        try:
            return float(parse_duration(_read("SEATRIAL_SERVER_PATIENCE") or "2m"))
        except ValueError as error:
            raise BadInput(f"SEATRIAL_SERVER_PATIENCE: {error}") from None

    @property
    def token(self) -> str | None:
        """For a command, the token that it sends to the service. For the service, an operator's token."""
        return _read("SEATRIAL_TOKEN")

    @property
    def outcome_token(self) -> str | None:
        """A token that the service accepts with the role `outcomes`."""
        return _read("SEATRIAL_OUTCOME_TOKEN")

    @property
    def client_secret(self) -> str | None:
        """The service's secret at its OpenID Connect provider."""
        return _read("SEATRIAL_CLIENT_SECRET")

    @property
    def public_url(self) -> str | None:
        """The address at which people reach the console, for signing in and for the links in notices."""
        address = os.environ.get("SEATRIAL_PUBLIC_URL", "").strip().rstrip("/")
        if address and not re.fullmatch(r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?", address):
            raise BadInput("SEATRIAL_PUBLIC_URL must be an address with no path, such as https://seatrial.example.com")
        return address or None

    @property
    def temporal_ui(self) -> str | None:
        """The address of Temporal's own web pages, to which the console links."""
        return _read("SEATRIAL_TEMPORAL_UI")

    @property
    def agent_host(self) -> str | None:
        """The host name or IP address at which outside agents reach a worker. By default, loopback."""
        host = _read("SEATRIAL_AGENT_HOST")
        if host and not _is_host(host):
            raise BadInput("SEATRIAL_AGENT_HOST must be a host name or an IP address, with no scheme or port")
        return host

    def check_for_workers(self) -> None:
        """Refuses, as a worker starts, a bad value that it would otherwise meet at its first notice or run."""
        _ = self.public_url, self.agent_host


SETTINGS = Settings()


def _read(variable: str) -> str | None:
    return os.environ.get(variable) or None


def _is_web_address(address: str) -> bool:
    try:
        url = urlsplit(address)
        return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0 and not url.username
    except ValueError:
        return False


def _is_host(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return re.fullmatch(r"[\w.-]+", host) is not None
    return True
