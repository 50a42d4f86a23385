"""A route's state. What a rollout decides, such as which version is live, is read from that rollout."""

from collections.abc import Iterator
from typing import Literal

from ...common.errors import NotFound
from ...common.models import Frozen
from ...evidence.outcomes import Identifier
from ...evidence.verdicts import Decision

ReleaseEnding = Literal["blocked", "superseded", "aborted", "refused"]
AlertKind = Literal["violation", "budget", "drift", "ignored"]
RELEASES_KEPT = 100


class Sides(Frozen):
    """The two evaluations that a release's gate compares."""

    evaluation: Identifier
    baseline: Identifier | None
    control: Identifier
    """The version that the baseline is of."""


class Progress(Frozen):
    """How far a release's runs have got."""

    runs_done: int = 0
    stopped: str | None = None
    """The trouble for which the evaluation has paused itself."""


class Release(Frozen):
    """One candidate's way to production, as far as its rollout does not tell it."""

    id: str
    candidate: str
    agent: str
    """The digest of the candidate's version."""
    fingerprint: str
    """A digest of all that was asked for. A command with the same one is the same release again."""
    plan: str
    """The digest of its stored plan."""
    by: str
    created: float
    attended: float
    """When the command that makes its runs was last heard from."""
    covers_code: bool = False
    """Whether its fingerprint covers the candidate's code. That of a mere address does not."""
    despite_undoing: str | None = None
    """The undone release whose code it was asked to bring back, with `--again`."""
    step: Literal["waiting", "evaluating", "rolling_out"] = "waiting"
    sides: Sides | None = None
    is_evaluated: bool = False
    progress: Progress = Progress()
    """As last told by a command that makes the runs in a store of its own."""
    ending: ReleaseEnding | None = None
    """How it ended before it had a rollout."""
    decision: Decision | None = None
    reason: str = ""
    finished: bool = False
    """Whether its workflow has nothing left to do."""

    @property
    def is_before_its_rollout(self) -> bool:
        return self.step != "rolling_out" and self.ending is None

    def ended(self, ending: ReleaseEnding, decision: Decision, reason: str) -> "Release":
        if not self.is_before_its_rollout:
            return self
        return self.model_copy(update={"ending": ending, "decision": decision, "reason": reason})

    def superseded_by(self, newer: "Release") -> "Release":
        return self.ended("superseded", Decision.INCONCLUSIVE, f"{newer.id} of {newer.candidate} took its place")


class RouteState(Frozen):
    """Everything about a route that changes."""

    adopted: str
    """The version that was said to be live. It is, until a rollout ends after `adopted_at`."""
    adopted_at: float = 0.0
    releases: tuple[Release, ...] = ()
    """The latest ones, the oldest first."""
    releases_in_all: int = 0
    baselines: dict[str, str] = {}
    """For the versions that are live or may become so, the evaluation against which the next candidate is held."""
    alerts: dict[AlertKind, str] = {}
    ignored_at: float = 0.0
    drift_tested_at: float = 0.0

    def release(self, name: str) -> Release:
        for release in self.releases:
            if release.id == name:
                return release
        raise NotFound(f"there is no release {name!r}; `seatrial route show` lists them")

    @property
    def evaluating(self) -> Release | None:
        """The release whose turn it is, unless that is in its rollout already."""
        return next((each for each in self.releases if each.step == "evaluating" and not each.ending), None)

    @property
    def waiting(self) -> Release | None:
        return next((each for each in self.releases if each.step == "waiting" and not each.ending), None)

    def with_release(self, changed: Release) -> "RouteState":
        releases = tuple(changed if each.id == changed.id else each for each in self.releases)
        return self.model_copy(update={"releases": releases})

    def with_turn_taken(self, now: float, *, has_rollout: bool) -> "RouteState":
        """Lets the waiting release begin, if nothing is under way."""
        waiting = self.waiting
        if waiting is None or self.evaluating or has_rollout:
            return self
        return self.with_release(waiting.model_copy(update={"step": "evaluating", "attended": now}))

    def with_new_release(self, new: Release, *, has_rollout: bool) -> "RouteState":
        """The new one supersedes a release that is still waiting, and an earlier try of its own candidate."""
        releases = [
            each.superseded_by(new) if each.step == "waiting" or each.candidate == new.candidate else each
            for each in self.with_turn_taken(new.created, has_rollout=has_rollout).releases
        ]
        forgotten = {each.id for each in releases[: 1 - RELEASES_KEPT] if each.finished}
        kept = (*(each for each in releases if each.id not in forgotten), new)
        added = self.model_copy(update={"releases": kept, "releases_in_all": self.releases_in_all + 1})
        return added.with_turn_taken(new.created, has_rollout=has_rollout)

    def with_alert(self, kind: AlertKind, alert: str | None) -> "RouteState":
        """Returns the state with this kind of alert raised, or cleared if it is None."""
        others = {each: text for each, text in self.alerts.items() if each != kind}
        return self.model_copy(update={"alerts": others | ({kind: alert} if alert else {})})


def code_in(fingerprint: str) -> str:
    """Returns the part of a release's fingerprint that is of the candidate alone, and not of how it is released."""
    return fingerprint.partition("-")[0]


def events_between(old: RouteState, new: RouteState) -> Iterator[tuple[str, str]]:
    """Yields what has happened, and why, for the route's log. A rollout's steps are in its own."""
    before = {release.id: release for release in old.releases}
    for release in new.releases:
        earlier, subject = before.get(release.id), f"{release.id} of {release.candidate}"
        if release.ending and not (earlier and earlier.ending):
            yield release.ending, f"{subject}: {release.reason}"
        elif earlier is None or earlier.step != release.step:
            yield release.step, subject
    yield from (("alert", text) for kind, text in new.alerts.items() if kind not in old.alerts)
    yield from (("recovered", f"this is over: {text}") for kind, text in old.alerts.items() if kind not in new.alerts)
