"""Plans a new evaluation that judges the runs of an earlier one by today's expectations, reader and evaluators."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ...activities.plan import AUDIT, Plan, store_cases, uneven_trials_of
from ...activities.plugins import plugins_for_rejudging
from ...activities.versions import stored_versions, suite_digest, versions_of
from ...common.errors import BadInput
from ...common.formatting import plural, some_of
from ...evidence.store.evaluations import Assignment
from ...evidence.store.integrity import find_tampering
from ...evidence.verdicts import Mode
from ...scenarios.formats.config import Options, load_config
from ...scenarios.formats.scenario import Case
from ...scenarios.loader import Source
from ..home import login_name
from .check import without_expectations
from .evaluation import Evaluation
from .planning import caps_of, evaluation_id, how_judged, same_work
from .running import IN_PROCESS
from .selection import EarlierScenarios, chosen, is_chosen, is_path, paths_of
from .transfer import fetch_if_uploaded

log = logging.getLogger("seatrial")


def plan_rejudging(earlier: Evaluation, sources: Sequence[Source], given: dict[str, Any], name: str | None) -> str:
    """Stores the new evaluation, and returns its id. It is as old as the runs that it judges."""
    store, config = earlier.store, load_config(Path.cwd())
    for problem in _refusals(earlier):
        raise BadInput(problem)
    options = config.defaults.overridden(given)
    options = options.overridden({"judge_model": options.judge_model or earlier.plan.judge_model})
    sources = sources or paths_of(earlier)
    today = EarlierScenarios.of(earlier, sources, config)
    written = _written_cases(earlier, today, sources, Options().overridden(given))
    # The first release's exports do not say whether they are of a sweep.
    sweep = earlier.plan.sweep or earlier.plan.swept
    if not sweep and today.swept_from:
        sweep = "single"
    if not sweep:
        for problem in without_expectations(written):
            raise BadInput(problem)

    assignments = _assignments(earlier, today, written)
    changes = {
        **how_judged(written, options, config),
        **dict.fromkeys(("imported", "replay", "scenarios", "swept", "uploaded_by", "until_decided")),
        "rejudged": earlier.id,
        "plugins": plugins_for_rejudging(earlier.plan, options.reader),
        "uneven_trials": uneven_trials_of(store, earlier.id),
        "sweep": sweep,
        "record": False,
        "runs": len(assignments),
        "caps": caps_of(options.model_copy(update={"max_runs": None}), live=False),
        "concurrency": options.concurrency or 8,
        "directory": str(Path.cwd()),
        "paths": tuple(map(str, sources)) if all(map(is_path, sources)) else (),
    }
    plan = earlier.plan.model_copy(update=changes)
    changed = list(_changes(earlier, plan, written))
    if changed:
        advice = "Run these again, or leave them out with --exclude."
        raise BadInput(f"the runs of {earlier.id} no longer fit: {some_of(changed)}. {advice}")
    name = evaluation_id(name, f"{plan.worlds[0]}-rejudged")
    fetch_if_uploaded(store, name)
    stored = store.create(name, store.put(plan), IN_PROCESS, assignments, earlier.stored.finished, by=login_name())
    return same_work(store, stored, plan).id


def _written_cases(
    earlier: Evaluation, today: EarlierScenarios, sources: Sequence[Source], choice: Options
) -> list[Case]:
    """Returns the chosen scenarios as they are written today, without the cases that a sweep derived."""
    underived = [case for name, case in today.cases.items() if name not in today.swept_from]
    written = chosen(choice, underived, today.gone)
    if not written:
        raise BadInput(f"no scenario of {earlier.id} is in {', '.join(map(str, sources))}")
    dropped = _dropped_without_passing(earlier, today, choice)
    if dropped:
        advice = "Put them back under these ids, or leave them out with --exclude."
        raise BadInput(f"these did not pass in {earlier.id}, and are no longer found: {some_of(dropped)}. {advice}")
    if today.gone:
        log.warning("warning: these are no longer among the scenarios, and are left out: %s", some_of(today.gone))
    return written


def _assignments(earlier: Evaluation, today: EarlierScenarios, written: Sequence[Case]) -> list[Assignment]:
    """Stores the written cases and those derived from them, and assigns each of their earlier runs."""
    names = {case.scenario.id for case in written}
    cases = [case for name, case in today.cases.items() if today.swept_from.get(name, name) in names]
    runs = [(row.scenario, row.trial) for row in earlier.store.runs(earlier.id)]
    documents = store_cases(earlier.store, cases, today.swept_from)
    return [Assignment(name, documents[name], trial) for name, trial in runs if name in documents]


def _refusals(earlier: Evaluation) -> Iterator[str]:
    if earlier.plan.agent.form == AUDIT:
        yield f"{earlier.id} is an audit; to judge its transcripts again, repeat `seatrial audit`"
    if earlier.plan.load or earlier.mode is Mode.OVERHEAD or not earlier.plan.runs:
        yield f"{earlier.id} is a load test, which keeps too little of its runs to judge them again"
    if not earlier.stored.finished:
        yield f"{earlier.id} has not finished; go on with: seatrial resume {earlier.id}"
    yield from find_tampering(earlier.store, earlier.id)


def _dropped_without_passing(earlier: Evaluation, today: EarlierScenarios, options: Options) -> list[str]:
    """Returns the missing scenarios whose absence could turn the verdict into a pass, unless the options ask for it."""
    if not today.gone:
        return []
    dropped = set()
    for run in earlier.runs():
        written = today.swept_from.get(run.scenario, run.scenario)
        if run.cluster and run.scenario.startswith(f"{run.cluster[:60]}--"):
            # An export does not say which cases a sweep derived, but their names do.
            written = run.cluster
        is_missing = run.scenario not in today.cases
        if is_missing and run.verdict != "pass" and is_chosen(options, (run.scenario, written, *run.tags)):
            dropped.add(written)
    return sorted(dropped)


def _changes(earlier: Evaluation, plan: Plan, cases: Sequence[Case]) -> Iterator[str]:
    """Yields what has changed besides the expectations."""
    for name, code in plan.tools.items():
        if earlier.plan.tools.get(name, code) != code:
            yield f"the code of {name} has changed"
    if (then := stored_versions(earlier.store, earlier.id)) is None:
        if suite_digest(cases) != earlier.plan.suite:
            scenarios = plural(len(cases), "scenario")
            yield f"its export does not say which part of the {scenarios} has changed, so none may"
        return
    for name, now in versions_of(cases, plan).items():
        parts = [
            part
            for part in ("request", "world", "faults", "script")
            if name not in then or getattr(then[name], part) != getattr(now, part)
        ]
        if parts:
            yield f"the {' and '.join(parts)} of {name} changed"
