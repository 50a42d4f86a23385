"""One step of a run in full, and a run's logs, on the terminal."""

from typing import Any

from ...api.reports.readable import as_text
from ...api.reports.steps import model_sections
from ...api.reports.timeline import Timeline, WholeStep
from ...evidence.events import ModelTurn
from ...evidence.prompts import WholePrompt
from ..terminal import say, text
from .report import finding_line


def show_step(step: WholeStep) -> None:
    event = step.event
    say(text(f"step {event.seq}", "bold"), event.kind, text(f"at {event.at:.2f} s", "dim"))
    for fault in event.faults:
        say(f"fault: {fault.label}", style="yellow")
    if isinstance(event, ModelTurn):
        sent = None if step.messages is None else WholePrompt(step.messages, step.tools or [], step.settings or {})
        for title, body in model_sections(event, sent):
            _section(title, body)
    else:
        fields = event.model_dump(mode="json", exclude_defaults=True, exclude={"seq", "at", "request", "faults"})
        for name, value in fields.items():
            _section(name, value)
    for finding in step.findings:
        say(finding_line(finding))


def show_logs(timeline: Timeline) -> None:
    for part in filter(None, [timeline.logs, *timeline.tracebacks]):
        say(part.replace("\r\n", "\n").rstrip())
    if not (timeline.logs or timeline.tracebacks):
        say("This run has no logs." if timeline.events else "This run has no stored steps.", style="dim")


def _section(title: str, value: Any) -> None:
    body = as_text(value)
    say(text(f"{title}:", "cyan") + text("\n" if "\n" in body else " ") + text(body))
