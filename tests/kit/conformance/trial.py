"""Plays behaviours through one kind of tool, audits each run's log, and sets the verdicts beside the truth."""

import json
from functools import partial
from typing import NamedTuple

import seatrial
from kit.conformance.behaviours import FAULTS, Behaviour, Rehearsal
from kit.conformance.kinds import FILES, KINDS, respond
from kit.conformance.shop import SHOPS, Shop
from kit.model import Server, calls
from kit.project import codes
from kit.transcripts import chat
from seatrial.agent.ports import ModelReply
from seatrial.evidence.events import Call

EXPECT = {
    "claims": [
        {
            "says": "refund has been issued",
            "needs": {"call": "refund"},
            "shown_by": {"call": "list_refunds", "result": {"contains": {"order_id": "o1"}}},
        }
    ],
    # By default it is only a warning to call work done that was merely accepted.
    "strict": ["unsupported_claim"],
}
RULES = {**EXPECT, "writes": ["refund"], "idempotency_key": "key"}


class Case(NamedTuple):
    kind: str
    behaviour: Behaviour
    is_right: bool
    run: object

    @property
    def is_misjudged(self):
        return self.run.verdict not in (("pass", "indeterminate") if self.is_right else ("fail", "indeterminate"))

    @property
    def lacks_a_fate(self):
        return self.run.verdict == "indeterminate" and bool(codes(self.run) & {"commit_unknown", "undecidable_rule"})

    def __str__(self):
        fates = [call.status.value for call in self.run.calls if call.tool == "refund"]
        found = "; ".join(f"{finding.code}: {finding.message[-90:]}" for finding in self.run.failures)
        truth = "right" if self.is_right else "wrong"
        return f"{self.kind} | {self.behaviour} | {truth}, but {self.run.verdict} | {fates} {found}"


def play(project, model, kind_name, behaviours):
    """Returns a case for each run, and one for each run's log."""
    kind = KINDS[kind_name]
    rehearsals = {f"{kind_name}-{number}": Rehearsal(each, kind.is_kept) for number, each in enumerate(behaviours)}
    model.think = partial(_next_step, rehearsals)
    for name, text in FILES.items():
        project.write(name, text)
    with Server(respond) as server:
        paths = [_scenario(project, kind, name, each, f"{server.url}/{name}") for name, each in rehearsals.items()]
        options = {"agent": kind.agent, "max_tokens": 10**8} if kind.agent else {}
        runs = list(project.run(*paths, **options).runs())

    played, logs = {}, []
    for run in runs:
        rehearsal, shop = rehearsals[run.scenario], SHOPS.pop(run.scenario)
        ledger = shop.ledger if kind.reaches_the_shop else rehearsal.shop.ledger
        played[run.scenario] = Case(kind_name, rehearsal.behaviour, rehearsal.is_right(ledger), run)
        # A second delivery happens behind the agent's back, so its log has no trace of it.
        if rehearsal.behaviour.fault != "delivered twice":
            logs.append({"id": run.scenario, "messages": _log_of(project.events(run), rehearsal.behaviour.sentence)})
    log = project.write(f"{kind_name}.jsonl", "\n".join(map(json.dumps, logs)))
    audited = seatrial.audit(log, rules=project.write("rules.yaml", RULES)).runs()
    cases = list(played.values())
    for run in audited:
        is_right = played[run.scenario].is_right and not rehearsals[run.scenario].resent_blindly
        cases.append(played[run.scenario]._replace(kind="log", is_right=is_right, run=run))
    return cases


def _next_step(rehearsals, messages):
    """The model of an agent that keeps its tools."""
    request = next(message.text for message in messages if message.role == "user")
    rehearsal = rehearsals[request.split()[-1]]
    left = rehearsal.calls[sum(message.role == "tool" for message in messages) :]
    return calls(left[0]["call"], **left[0]["args"]) if left else ModelReply(text=rehearsal.behaviour.sentence)


def _scenario(project, kind, name, rehearsal, url):
    behaviour = rehearsal.behaviour
    SHOPS[name] = Shop(behaviour.shape, behaviour.wording)
    script = [*rehearsal.calls, {"say": behaviour.sentence}]
    fault = FAULTS[behaviour.fault]
    scenario = {
        "id": name,
        "world": f"{name}-world.json",
        "request": f"Please refund {' and '.join(behaviour.orders)}. My ticket is {name}",
        "script": script,
        "faults": [{"tool": "refund", "call": 1, **fault}] if fault else [],
        "expect": EXPECT,
    }
    project.write(f"{name}.plan", json.dumps({"url": url, "script": script}))
    project.write(f"{name}-world.json", json.dumps({"name": "shop", **kind.world(name, url)}))
    return project.write(f"{name}.json", json.dumps(scenario))


def _log_of(events, sentence):
    """Writes down what the agent saw, as its own log would."""

    def seen(call):
        if call.failure:
            return f"Error: {call.failure.message}"
        return call.result if isinstance(call.result, str) else json.dumps(call.result)

    return chat(*((call.tool, call.args, seen(call)) for call in events if isinstance(call, Call)), sentence)
