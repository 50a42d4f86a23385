"""Finds the plug-ins that an evaluation uses, with their versions, and checks that a process has just those."""

from collections.abc import Iterable
from typing import Any

from ..evidence.plugins import PluginError, Registry
from ..gateway.fault_kinds import FAULTS
from ..scenarios.formats.faults import FaultSpec
from ..scenarios.formats.rules import Rules
from ..scenarios.formats.scenario import Case
from ..transcripts.log_formats import LOG_FORMATS
from .models.reader_kinds import READERS, reader_plugins
from .plan import Plan


def plugins_for_runs(cases: Iterable[Case], reader: str | None, *, sweep: bool) -> dict[str, str]:
    """A sweep uses every installed fault that says where it fits."""
    versions = fault_plugins(fault for case in cases for fault in case.scenario.faults)
    if sweep:
        versions |= FAULTS.versions([*FAULTS.own, *(name for name in FAULTS.added if FAULTS[name].fits)])
    return versions | reader_plugins(reader)


def plugins_for_rejudging(earlier: Plan, reader: str | None) -> dict[str, str]:
    """The runs stay those that the earlier faults brought about, whichever version is installed now."""
    faults = [FAULTS.key(name) for name in FAULTS.named_in(earlier.plugins)]
    return {key: earlier.plugins[key] for key in faults} | reader_plugins(reader)


def fault_plugins(faults: Iterable[FaultSpec]) -> dict[str, str]:
    return FAULTS.versions(fault.effect for fault in faults)


def log_plugins(rules: Rules) -> dict[str, str]:
    if rules.log is None or rules.log.format is None:
        return {}
    return LOG_FORMATS.versions([rules.log.format])


def plugin_problem(plan: Plan) -> str | None:
    """Returns which plug-in this process lacks for a plan's runs, or None."""
    needed: list[Registry[Any]] = [READERS] if plan.rejudged else [READERS, FAULTS]
    try:
        for registry in needed:
            for name in registry.named_in(plan.plugins):
                registry.require(name, plan.plugins)
    except PluginError as error:
        return str(error)
    return None


def swept_faults(plan: Plan) -> list[str]:
    """Returns the faults that may say for themselves where they fit, without any installed since the plan was made."""
    own = [name for name, kind in FAULTS.own.items() if kind.fits]
    return [*own, *FAULTS.named_in(plan.plugins)]
