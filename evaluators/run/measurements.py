"""What a run took in time, tokens and money."""

from ...evidence.events import EndCause, Judgement, Reading, UserTurn
from ...evidence.record import RunRecord


def seconds(run: RunRecord) -> float | None:
    """Returns how long an attempt took, less the time that it waited for the user. One that was cut off has none."""
    if not run.events or run.cut_off:
        return None
    return run.events[-1].at - sum(turn.idle for turn in run.user_turns)


def timed_out(run: RunRecord) -> bool:
    return run.ended is not None and run.ended.cause is EndCause.WATCHDOG


def tokens(record: RunRecord) -> int:
    """Returns the tokens of all of a run's attempts."""
    agents = sum(step.reply.usage.tokens for step in record.steps if step.reply)
    return agents + sum(call.tokens for call in _other_model_calls(record))


def cost(record: RunRecord, last_attempt: RunRecord) -> float | None:
    """Returns the cost of all of a run's attempts, or None if a price is unknown or the agent's model was not seen."""
    if last_attempt.calls and not last_attempt.steps:
        return None
    costs = [step.cost for step in record.steps if step.reply]
    costs += [call.cost for call in _other_model_calls(record)]
    if None in costs:
        return None
    return sum(filter(None, costs))


def _other_model_calls(record: RunRecord) -> list[UserTurn | Judgement | Reading]:
    """Returns the calls made for the played user, the model judge and a reader other than the default one."""
    calls = []
    for event in record.events:
        if isinstance(event, Reading) and event.by_default:
            continue
        if isinstance(event, UserTurn | Judgement | Reading) and event.tokens:
            calls.append(event)
    return calls
