"""Chooses the scenarios to run: by path, tag and number, or by what an earlier evaluation ran."""

import logging
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from ...activities.run.trials.sweep import exported_cases
from ...activities.versions import stored_cases
from ...common.errors import BadInput
from ...common.formatting import some_of
from ...common.inputs.declared import unknown_name
from ...scenarios.formats.config import Config, Options
from ...scenarios.formats.scenario import Case
from ...scenarios.loader import BUNDLED, Source
from ...scenarios.sweeps import sweep
from ...scenarios.users.rewordings import reworded_again
from .check import checked_cases
from .evaluation import Evaluation

log = logging.getLogger("seatrial")


def selected(sources: Sequence[Source], options: Options, config: Config) -> list[Case]:
    expanded = [
        part for each in sources for part in (config.suites.get(str(each), [each]) if is_path(each) else [each])
    ]
    cases, warnings = checked_cases(expanded, select=partial(chosen, options))
    for warning in warnings:
        if not warning.startswith(str(BUNDLED)):
            log.warning("warning: %s", warning)
    if not cases:
        raise BadInput(f"there is no scenario in {', '.join(map(str, sources)) or 'what was given'}")
    return cases


def is_path(source: object) -> bool:
    return isinstance(source, str | Path)


def chosen(options: Options, cases: Sequence[Case], gone: Sequence[str] = ()) -> list[Case]:
    """Returns the cases that `tags`, `exclude` and `limit` leave. `exclude` may also name a scenario that is gone."""
    names = {name for case in cases for name in _names_of(case)}
    for tag in (tag for tag in options.tags if not _matches(names, tag)):
        raise BadInput(unknown_name("tag or scenario", tag, names))
    for tag in (tag for tag in options.exclude if not _matches([*names, *gone], tag)):
        log.warning("warning: --exclude %s matches no tag or scenario", tag)
    kept = [case for case in cases if is_chosen(options, _names_of(case))]
    if cases and not kept:
        raise BadInput("--exclude leaves no scenario")
    return kept[: options.limit]


def is_chosen(options: Options, names: Collection[str]) -> bool:
    """Returns whether `tags` and `exclude` leave a scenario that has this id and these tags."""
    return (not options.tags or _matches(names, *options.tags)) and not _matches(names, *options.exclude)


def _names_of(case: Case) -> tuple[str, ...]:
    return (case.scenario.id, *case.scenario.tags)


def _matches(names: Collection[str], *patterns: str) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns for name in names)


@dataclass(frozen=True)
class EarlierScenarios:
    """The scenarios of an earlier evaluation, each as it is written today."""

    cases: dict[str, Case]
    swept_from: dict[str, str]
    """For each case that a sweep derived, the scenario that it came from."""
    gone: list[str]
    """Those that are no longer in the files."""

    @classmethod
    def of(cls, earlier: Evaluation, sources: Sequence[Source], config: Config) -> "EarlierScenarios":
        """With no sources, they are as that evaluation stored them."""
        stored = list(stored_cases(earlier.store, earlier.id))
        if not (sources or stored):
            raise BadInput(f"{earlier.id} does not hold its scenarios; give their paths")
        if sources:
            written = selected(sources, Options(), config)
            today = _with_derived_cases(written, stored)
        else:
            written = [case for case, _ in stored]
            today = {case.scenario.id: case for case in written}
        swept_from = {case.scenario.id: base for case, base in stored if base}
        if earlier.plan.imported:
            for base, case in _exported_sweep(earlier, written):
                today[case.scenario.id], swept_from[case.scenario.id] = case, base
        ran = dict.fromkeys(row.scenario for row in earlier.store.runs(earlier.id))
        gone = [name for name in ran if name not in today and name not in swept_from]
        return cls({name: today[name] for name in ran if name in today}, swept_from, gone)


def _with_derived_cases(written: Sequence[Case], stored: Sequence[tuple[Case, str | None]]) -> dict[str, Case]:
    """Returns today's cases by id, with the stored rewordings and a sweep's cases derived from them anew."""
    today = {case.scenario.id: case for case in written}
    as_run = {case.scenario.id: case.scenario for case, _ in stored}
    today |= reworded_again(today, as_run)
    for case, base in stored:
        if base in today:
            scenario = sweep.rederived(case.scenario, as_run[base], today[base].scenario)
            today[case.scenario.id] = replace(today[base], scenario=scenario)
    return today


def _exported_sweep(earlier: Evaluation, written: Sequence[Case]) -> Iterator[tuple[str, Case]]:
    """Yields each case of an exported sweep, with the scenario that it came from. Any other export has none."""
    names = {case.scenario.id for case in written}
    derived = {run.scenario: run.cluster for run in earlier.runs() if run.scenario not in names}
    for base in (case for case in written if case.scenario.id in derived.values()):
        name = base.scenario.id
        cases = exported_cases(earlier.store, earlier.id, earlier.plan, base)
        ran = {each for each, origin in derived.items() if origin == name and each.startswith(f"{name[:60]}--")}
        if lost := sorted(ran - {case.scenario.id for case in cases}):
            raise BadInput(f"{name} no longer gives these cases of {earlier.id}: {some_of(lost)}; sweep it again")
        yield from ((name, case) for case in cases)


def paths_of(earlier: Evaluation) -> list[str]:
    """Returns where an evaluation read its scenarios, as seen from here."""
    folder = Path(earlier.plan.directory)
    moved = folder.resolve() != Path.cwd()
    return [str(folder / path) if moved and (folder / path).exists() else path for path in earlier.plan.paths]
