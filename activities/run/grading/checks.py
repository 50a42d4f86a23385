"""Calls the checks written in Python on a finished run, and stores what each made of it as evidence."""

import traceback
from collections.abc import Mapping
from functools import partial

from ....common.errors import Undecidable
from ....common.values import well_formed
from ....evidence.events import CheckOutcome
from ....evidence.record import RunRecord, idle_run
from ....evidence.store.runlog import RunLog
from ....gateway.clock import RunClock
from ....scenarios.checks import Run, findings_of
from ....scenarios.formats.expectations import Conduct, PythonCheck
from ....scenarios.formats.world import Shape
from ...plan import Plan
from ...threads import in_abandonable_thread

LONGEST_CHECK = 60.0


async def consult_checks(
    log: RunLog, record: RunRecord, expect: Conduct, plan: Plan, shapes: Mapping[str, Shape]
) -> None:
    if not expect.checks or (run := record.attempts()[-1]).cut_off:
        return
    done = {outcome.function for outcome in run.all(CheckOutcome)}
    for check in (check for check in expect.checks if check.function not in done):
        outcome = await outcome_of(check, run, plan, shapes)
        log.append(outcome.model_copy(update={"seq": len(log.events) + 1, "at": log.events[-1].at}))


async def outcome_of(check: PythonCheck, run: RunRecord, plan: Plan, shapes: Mapping[str, Shape]) -> CheckOutcome:
    try:
        async with RunClock(virtual=False, debugging=plan.debug).timeout(LONGEST_CHECK):
            return await in_abandonable_thread(partial(_outcome, check, run, shapes))
    except TimeoutError:
        return CheckOutcome(function=check.function, error=f"did not return in {LONGEST_CHECK:g} s")


def _outcome(check: PythonCheck, run: RunRecord, shapes: Mapping[str, Shape]) -> CheckOutcome:
    try:
        found = tuple(well_formed(findings_of(check, Run(run, shapes))))
    except Undecidable as reason:
        return CheckOutcome(function=check.function, undecided=str(reason))
    except BaseException as error:
        said, trace = well_formed([f"raised {type(error).__name__}: {error}", _users_traceback(error)])
        return CheckOutcome(function=check.function, error=said, traceback=trace)
    if not (found and run.fired and run.initial is not None):
        return CheckOutcome(function=check.function, found=found)
    idle = _outcome(check, idle_run(run.setting, run.initial, run.user_turns), shapes)
    return CheckOutcome(function=check.function, found=found, found_when_idle=idle.found)


def _users_traceback(error: BaseException) -> str:
    """Formats a traceback from the check's own frame on."""
    frame = error.__traceback__
    while frame and frame.tb_frame.f_globals.get("__name__") in (__name__, Run.__module__):
        frame = frame.tb_next
    return "".join(traceback.format_exception(type(error), error, frame))
