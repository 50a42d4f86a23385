"""The Python API. Each function does what the command of the same name does."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from seatrial.activities import release as releasing
from seatrial.api import audit as auditing
from seatrial.api import release, running
from seatrial.api.evaluation import Evaluation
from seatrial.api.home import open_store
from seatrial.api.planning import create, selected, templates_for
from seatrial.api.transfer import evaluation_or_file
from seatrial.evaluators.comparison import Comparison
from seatrial.evaluators.scorecard import Scorecard
from seatrial.scenarios.config import Config, load_config
from seatrial.scenarios.scenario import Case

T = TypeVar("T")


def run(*paths: str | Path, id: str | None = None, in_process: bool = False, **options: Any) -> Evaluation:
    """`options` are those under `defaults` in seatrial.yaml: `agent`, `trials`, `max_tokens` and so on."""
    return run_cases(partial(selected, paths), id, in_process, options)


def run_cases(
    select: Callable[[Sequence[str], Config], list[Case]],
    id: str | None,
    in_process: bool,
    options: dict[str, Any],
) -> Evaluation:
    [template] = templates_for(store := open_store(), select, [options])
    stored = create(store, template, id, running.IN_PROCESS if in_process else running.own_queue())
    wait_for(running.carry_out(store, stored.id))
    return Evaluation(store, stored.id)


def audit(*paths: str | Path, rules: str | Path | None = None, id: str | None = None, **options: Any) -> Evaluation:
    config, store = load_config(Path.cwd()), open_store()
    loaded, chosen = auditing.load_rules(Path(rules) if rules else None), config.defaults.overridden(options)
    return Evaluation(store, wait_for(auditing.audit(store, list(map(Path, paths)), loaded, chosen, config, id)))


def evaluation(id: str | Path) -> Evaluation:
    """A stored evaluation, or an exported file."""
    return evaluation_or_file(open_store(), str(id))


def compare(
    baseline: Evaluation,
    candidate: Evaluation,
    *,
    margin: float = 0.05,
    alpha: float = 0.05,
    level: str = "workflow",
) -> Comparison:
    return release.compare(baseline, candidate, level, margin, alpha)


def gate(candidate: Evaluation, profile: str | Path, *, baseline: Evaluation | None = None) -> Scorecard:
    return releasing.gate(
        candidate.store, candidate.id, release.load_profile(Path(profile)), baseline.id if baseline else None
    )


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    """Also from a notebook or an async test, whose thread already runs a loop."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, work).result()
    return asyncio.run(work)
