"""Judge recorded transcripts, one at a time, and store them as an evaluation."""

import hashlib
import logging
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from ...activities.failures import record_failures
from ...activities.models.metering import Meter
from ...activities.models.reader_kinds import reader_plugins
from ...activities.plan import AUDIT, AgentVersion, Plan
from ...activities.plugins import log_plugins
from ...activities.run.grading.transcripts import store_transcript
from ...activities.versions import WITHOUT_FOLDERS, check_digests
from ...agent.providers import Providers
from ...common.digests import digest
from ...common.errors import BadInput
from ...common.inputs.files import reading
from ...evaluators.run import judge
from ...evidence.store import integrity
from ...evidence.store.evaluations import RunId, Store
from ...evidence.store.spend import Budget
from ...evidence.verdicts import Mode
from ...scenarios.formats.config import Config, NamedAgent, Options
from ...scenarios.formats.rules import Rules
from ...scenarios.loader import files_in
from ...scenarios.references import tools_named
from ...transcripts.files import SUFFIXES
from ...transcripts.formats import Read, read_transcripts
from ...transcripts.shapes.layout import LogLayout
from ...transcripts.transcript import Transcript, Unreadable
from ..home import login_name
from .planning import caps_of, evaluation_id, judge_model, reader, same_work
from .running import IN_PROCESS
from .transfer import fetch_if_uploaded

log = logging.getLogger("seatrial")

LOOKED_AT = 1000
"""So many unreadable records before the first good one mean that the input is something else."""


async def audit(
    store: Store, paths: Sequence[Path], rules: Rules, options: Options, config: Config, name: str | None,
    on_progress: Callable[[int], None] = lambda done: None,
) -> str:  # fmt: skip
    """Returns the evaluation's id. The same command again goes on where an interrupted one stopped."""
    contents = hashlib.sha256()
    for file, _ in _files(paths):
        with reading(file), file.open("rb") as data:
            contents.update(hashlib.file_digest(data, "sha256").digest())
    reads = checked_records(paths, rules.log)
    model = judge_model([rules], options, config)
    plan = Plan(
        agent=AgentVersion(
            name=options.agent or paths[0].resolve().stem,
            declared=NamedAgent(run=AUDIT),
            digest=contents.hexdigest()[:12],
        ),
        mode=Mode.RECORDED,
        suite=digest(rules.model_dump(mode="json", exclude=WITHOUT_FOLDERS))[:12],
        checks=check_digests([rules]),
        evaluators=judge.VERSION,
        rules=store.put(rules),
        judge_model=model,
        reader=reader([rules], options, config),
        caps=caps_of(options, live=False),
        prices=config.prices,
        plugins=log_plugins(rules) | reader_plugins(options.reader),
    )
    fetch_if_uploaded(store, name := evaluation_id(name, "audit"))
    stored = same_work(store, store.create(name, store.put(plan), IN_PROCESS, by=login_name()), plan)
    meter = Meter(plan, Budget(store, stored.id, plan.caps), Providers())
    unseen = {tool for _, tool in tools_named(rules)}
    for number, read in enumerate(() if stored.finished else reads, 1):
        await store_transcript(meter, RunId(stored.id, number), read, rules)
        if unseen and isinstance(read, Transcript):
            unseen -= read.tool_names
        on_progress(number)
    if unseen and not stored.finished:
        log.warning("warning: the rules name tools that no transcript offers or calls: %s", ", ".join(sorted(unseen)))
    await meter.providers.close()
    record_failures(store, plan, () if stored.finished else store.failed(stored.id))
    integrity.seal_evaluation(store, stored.id)
    return stored.id


def _files(paths: Sequence[Path]) -> Iterator[tuple[Path, str]]:
    for path in paths:
        if path.is_dir():
            files = list(files_in(path, SUFFIXES))
            if not files:
                raise BadInput(f"there is no transcript in {path}")
            yield from ((file, str(file.relative_to(path).with_suffix(""))) for file in files)
        else:
            yield path, path.stem


def checked_records(paths: Sequence[Path], layout: LogLayout | None) -> Iterator[Read]:
    """Returns all the records, after checking that a readable transcript comes among the first `LOOKED_AT`."""
    reads = (read for file, label in _files(paths) for read in read_transcripts(file, label, layout))
    bad: list[Unreadable] = []
    for read in reads:
        if isinstance(read, Transcript):
            return chain(bad, [read], reads)
        if len(bad := [*bad, read]) == LOOKED_AT:
            break
    problems = "\n".join(f"{read.place}: {read.problem}" for read in bad[:10])
    raise BadInput(problems or f"there is no transcript in {', '.join(map(str, paths))}")
