"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from .terminal import detail

Id = Annotated[str, Argument(metavar="ID", help="An evaluation's id.")]
NewId = Annotated[str | None, Option("--id", help="Name the work. The same command again attaches to it.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON document.")]
Verbose = Annotated[
    bool, Option("--verbose", "-v", callback=detail.want, help="Also print the figures and what passed.")
]
Junit = Annotated[Path | None, Option(metavar="FILE", help="Write JUnit XML.")]
Html = Annotated[Path | None, Option(metavar="FILE", help="Write the console's pages as one file.")]
ProfileFile = Annotated[Path | None, Option("--profile", metavar="FILE", help="Let this gate decide the exit code.")]
Baseline = Annotated[
    str | None,
    Option(
        metavar="ID|FILE",
        help="The evaluation, or exported file, to gate against. Alone, it applies the built-in profile.",
    ),
]
Detach = Annotated[bool, Option("--detach", help="Hand the work to a running serve or worker.")]
InProcess = Annotated[bool, Option("--in-process", help="Without Temporal.")]
By = Annotated[
    str | None,
    Option(metavar="NAME", help="Who decides. By default the login name, and always a named token's own name."),
]
Reason = Annotated[str | None, Option(help="Why, for the record.")]
JudgeModel = Annotated[str | None, Option(help="Grades rubrics: openai:MODEL or anthropic:MODEL.")]
ReaderName = Annotated[
    str | None, Option(help="Reads what the agent says: patterns, local, openai:MODEL, anthropic:MODEL or a plug-in.")
]
MaxTokens = Annotated[int | None, Option(help="Cap on tokens.")]
MaxCost = Annotated[
    float | None, Option(help="Cap on cost, by the prices in seatrial.yaml or else list prices in US dollars.")
]


def seconds(duration: str | None) -> float | None:
    from ..common.inputs.declared import parse_duration

    try:
        return None if duration is None else float(parse_duration(duration))
    except ValueError as error:
        raise BadParameter(str(error)) from None
