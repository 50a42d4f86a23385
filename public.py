"""The Python API. Each function does what the command of the same name does."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from .api.home import open_store
from .api.outputs import Outputs, Written
from .api.project.releases import Releases, open_releases
from .api.release import profiles
from .api.reports import comparisons
from .api.run import audit as auditing
from .api.run import running
from .api.run.agents import AgentFunction
from .api.run.evaluation import Evaluation
from .api.run.launch import Launch, start
from .api.run.rejudge import plan_rejudging
from .api.run.stopping import DecidedBy
from .api.run.transfer import evaluation_or_file
from .common.errors import BadInput
from .common.runtime.blocking import wait_for
from .evaluators.release.comparison import Comparison
from .evaluators.release.scorecard import Scorecard
from .scenarios.formats.config import load_config
from .scenarios.formats.profile import About
from .scenarios.loader import Source, load_rules

Stored = Evaluation | str | Path
"""An evaluation, its id, or the path of its export."""
Agent = str | AgentFunction


def run(
    *scenarios: Source | Sequence[Source],
    agent: Agent | Sequence[Agent] | None = None,
    id: str | None = None,
    in_process: bool = False,
    detach: bool = False,
    debug: bool = False,
    failed: Stored | None = None,
    replay: Stored | None = None,
    until_decided: bool = False,
    vary: int | None = None,
    **options: Any,
) -> Evaluation:
    """Runs scenarios, and returns the finished evaluation. With two agents, that is the second one's.

    A scenario is a path, a dictionary or a `Scenario`. `options` are the command's other flags, and the keys under
    `defaults` in seatrial.yaml: `trials`, `max_tokens`, `sweep`, `profile` and so on.
    """
    store, outputs = open_store(), _outputs_among(options)
    asked = Launch(
        _listed(*scenarios),
        _listed(agent),
        _as_keys(options),
        detach,
        in_process,
        _name(replay),
        _name(failed),
        debug,
        DecidedBy(outputs.profile, outputs.baseline) if until_decided else None,
        vary,
    )
    outputs.check(detach=detach, until_decided=until_decided)
    *baseline, candidate = names = wait_for(start(store, asked.templates(store), id, asked.runner))
    if detach:
        return Evaluation(store, candidate)
    wait_for(running.run_together(store, names))
    finished, earlier = Evaluation(store, candidate), [Evaluation(store, name) for name in baseline]
    write_outputs(outputs, finished, comparisons.of_two_agents(earlier[0], finished) if earlier else None, *earlier)
    return finished


def rejudge(
    earlier: Stored, *scenarios: Source | Sequence[Source], id: str | None = None, **options: Any
) -> Evaluation:
    """Judges an evaluation's runs by today's expectations, and returns the new evaluation. It runs no agent."""
    store, outputs = open_store(), _outputs_among(options)
    outputs.check()
    name = plan_rejudging(evaluation(earlier), _listed(*scenarios), _as_keys(options), id)
    wait_for(running.run_evaluation(store, name))
    write_outputs(outputs, finished := Evaluation(store, name))
    return finished


def audit(*paths: str | Path, rules: str | Path | None = None, id: str | None = None, **options: Any) -> Evaluation:
    config, store = load_config(Path.cwd()), open_store()
    loaded, chosen = load_rules(Path(rules) if rules else None), config.defaults.overridden(options)
    Outputs().check()
    finished = Evaluation(store, wait_for(auditing.audit(store, list(map(Path, paths)), loaded, chosen, config, id)))
    write_outputs(Outputs(), finished)
    return finished


def evaluation(id: Stored) -> Evaluation:
    """Returns a stored evaluation by its id, or an exported one by its path."""
    return id if isinstance(id, Evaluation) else evaluation_or_file(open_store(), str(id))


def compare(
    baseline: Stored,
    candidate: Stored,
    *,
    margin: float = 0.05,
    alpha: float = 0.05,
    level: str | None = None,
    about: About = "requests",
) -> Comparison:
    releases = open_releases()
    return releases.compare(_id(releases, baseline), _id(releases, candidate), level, margin, alpha, about)


def gate(candidate: Stored, profile: str | Path | None = None, *, baseline: Stored | None = None) -> Scorecard:
    """With a baseline and no profile, it applies the built-in one."""
    if not (profile or baseline):
        raise BadInput("give --profile, or --baseline for the built-in one")
    releases = open_releases()
    judged, against = _id(releases, candidate), _id(releases, baseline) if baseline else None
    return releases.gate(judged, profiles.profile_at(Path(profile) if profile else None), against)


def write_outputs(
    outputs: Outputs, finished: Evaluation, comparison: Comparison | None = None, *beside: Evaluation
) -> Written:
    return outputs.write(finished, partial(_pages, finished, comparison), *beside)


def _id(releases: Releases, stored: Stored) -> str:
    return stored.id if isinstance(stored, Evaluation) else releases.stored_id(str(stored))


def _pages(finished: Evaluation, comparison: Comparison | None) -> Iterable[str]:
    from .web.console.single_file import one_file

    return one_file(finished, comparison)


def _outputs_among(options: dict[str, Any]) -> Outputs:
    """Takes the options that name outputs out of the rest. `record` is a file, or just true as under `defaults`."""
    files = {name: Path(path) for name in ("junit", "html", "profile", "save") if (path := options.pop(name, None))}
    if isinstance(options.get("record"), str | Path):
        files["record"], options["record"] = Path(options["record"]), True
    return Outputs(baseline=_name(options.pop("baseline", None)), **files)


def _as_keys(options: dict[str, Any]) -> dict[str, Any]:
    """Returns the options under their keys in seatrial.yaml, where a flag has another name or is a switch."""
    tags, sweep = options.pop("tag", None) or options.get("tags"), options.get("sweep")
    sweep = "pairs" if options.pop("pairs", False) else "single" if sweep is True else sweep or None
    return options | {"tags": tags, "sweep": sweep}


def _listed(*given: Any) -> list[Any]:
    return [each for part in given for each in (part if isinstance(part, list | tuple) else [part]) if each is not None]


def _name(stored: Stored | None) -> str | None:
    return stored.id if isinstance(stored, Evaluation) else str(stored) if stored else None
