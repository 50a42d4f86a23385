"""Seatrial's own settings, as the environment gives them."""

import pytest

from seatrial import BadInput
from seatrial.common.settings import SETTINGS


def test_a_setting_follows_the_environment_and_an_empty_one_is_not_set(monkeypatch):
    monkeypatch.setenv("SEATRIAL_SERVER_PATIENCE", "3s")
    assert SETTINGS.server_patience == 3
    monkeypatch.setenv("SEATRIAL_SERVER_PATIENCE", "")
    assert SETTINGS.server_patience == 120


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("server", "seatrial.example"),
        ("server", "https://me:hunter2@seatrial.example"),
        ("server", "https://seatrial.example:port"),
        ("server_patience", "soon"),
        ("public_url", "https://seatrial.example/console"),
        ("new_key", "hunter2\n"),
        ("agent_host", "http://worker"),
        ("agent_host", "worker:8000"),
    ],
)
def test_a_bad_value_is_refused_by_its_variables_name_without_quoting_a_secret(monkeypatch, name, value):
    variable = f"SEATRIAL_{name.upper()}"
    monkeypatch.setenv(variable, value)
    with pytest.raises(BadInput, match=variable) as refusal:
        getattr(SETTINGS, name)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("host", ["worker-1.example", "127.0.0.1", "::1"])
def test_a_worker_is_reached_by_a_name_or_an_address(monkeypatch, host):
    monkeypatch.setenv("SEATRIAL_AGENT_HOST", host)
    assert SETTINGS.agent_host == host


def test_printing_the_settings_shows_no_secret(monkeypatch):
    monkeypatch.setenv("SEATRIAL_KEY", "hunter2")
    assert SETTINGS.key == "hunter2"
    assert "hunter2" not in f"{SETTINGS!r} {vars(SETTINGS)}"
