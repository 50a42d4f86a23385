"""Decides what a profile waives: gates with nothing to measure, exceptions and quarantines."""

from collections.abc import Iterator

from ...scenarios.formats.profile import OnMissing, Profile, Waiver, is_too_far_ahead
from .scorecard import Check


def is_too_long(waiver: Waiver, now: float) -> bool:
    return is_too_far_ahead(waiver.expires.timestamp(), now)


def in_force(waiver: Waiver, now: float) -> bool:
    return now < waiver.expires.timestamp() and not is_too_long(waiver, now)


def is_quarantined(scenario: str, profile: Profile, now: float, *, safety: bool) -> bool:
    entries = [entry for entry in profile.quarantine if entry.scenario == scenario and in_force(entry, now)]
    return any(entry.second_approver or not safety for entry in entries)


def apply_on_missing(check: Check, on_missing: OnMissing) -> Check:
    """Waives a gate that had nothing to measure. Nobody approves `on_missing`, so it never waives safety."""
    if on_missing == "block" or not check.blocks or not check.missing:
        return check
    if check.safety:
        return check.model_copy(update={"reason": f"{check.reason}; on_missing does not waive safety"})
    return check.model_copy(update={"waived": f"on_missing is {on_missing}"})


def apply_exceptions(check: Check, profile: Profile, now: float) -> Check:
    exceptions = [each for each in profile.exceptions if each.gate == check.name and in_force(each, now)]
    if not check.blocks or not exceptions:
        return check
    for exception in exceptions:
        if exception.second_approver or not check.safety:
            return check.model_copy(update={"waived": f"exception until {exception.expires:%Y-%m-%d}"})
    return check.model_copy(update={"reason": f"{check.reason}; its exception lacks a second approver"})


def describe(profile: Profile, now: float) -> Iterator[str]:
    """Yields the scorecard's line for each exception and quarantine."""
    for exception in profile.exceptions:
        yield f"exception for {exception.gate}, {_terms(exception, now)}"
    for entry in profile.quarantine:
        yield f"quarantine of {entry.scenario}, {_terms(entry, now)}"


def _terms(waiver: Waiver, now: float) -> str:
    day = f"{waiver.expires:%Y-%m-%d}"
    if in_force(waiver, now):
        period = f"until {day}"
    elif is_too_long(waiver, now):
        period = f"not in force, since {day} is too far ahead"
    else:
        period = f"expired {day}"
    approvers = " and ".join(filter(None, [waiver.approver, waiver.second_approver]))
    return f"{period}: {waiver.reason} (owner {waiver.owner}, approved by {approvers})"
