"""Reads a release's file, and plans the runs of its candidate."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ...activities.agents.files import file_digests
from ...activities.models.metering import PROVIDER_DIALECTS
from ...activities.plan import AgentVersion, EvaluationTemplate
from ...activities.route.status import ReleaseStatus
from ...activities.route.undone_code import undone_release_of, why_refused
from ...common.digests import digest
from ...common.errors import BadInput, Conflict
from ...common.inputs.documents import Locator, Place, read_document
from ...common.inputs.validation import validate
from ...evidence.store.evaluations import Store
from ...scenarios.formats.config import Config, load_config
from ...scenarios.formats.production.projects import RolloutPart
from ...scenarios.formats.production.release import ReleaseFile, VersionName
from ...scenarios.formats.profile import Profile
from ...scenarios.formats.rules import Rules
from ..release.profiles import profile_at
from ..rollout.files import in_file, with_definitions, with_placeholders
from ..rollout.planning import beside, rules_of
from ..run.agents import FORMS
from ..run.planning import runnable, templates_for, with_deployed
from ..run.selection import selected
from .submitting import Submission


@dataclass(frozen=True)
class WrittenRelease:
    """A release's file with the files that it refers to."""

    path: Path
    file: ReleaseFile
    parts: Sequence[RolloutPart]
    """The router, guards and webhook as they were written. In `file`, a stand-in has the place of each name."""
    profile: Profile
    rules: Rules | None

    @classmethod
    def load(cls, path: Path) -> "WrittenRelease":
        document = read_document(path)
        written, parts = document.value, list[RolloutPart]()
        if isinstance(written, dict) and "rollout" in written:
            rollout, parts = with_placeholders(written["rollout"])
            written = written | {"rollout": rollout}
        file, directory = validate(ReleaseFile, written, [document]), path.resolve().parent
        profile = profile_at(Path(beside(directory, file.profile)) if file.profile else None)
        return cls(path, file, parts, profile, rules_of(file.rollout, directory))

    def with_definitions(self, project: str) -> ReleaseFile:
        """Returns the file with what `seatrial.yaml` gives the project in place of each name."""
        document = read_document(self.path)
        rollout = with_definitions(document.value["rollout"], project, self.in_rollout)
        return validate(ReleaseFile, document.value | {"rollout": rollout}, [document])

    @property
    def directory(self) -> Path:
        return self.path.resolve().parent

    @property
    def suite(self) -> list[str]:
        return [beside(self.directory, name) for name in self.file.suite]

    @property
    def in_rollout(self) -> Locator:
        def locate(place: Place) -> str:
            return in_file(self.path)(["rollout", *place])

        return locate


@dataclass(frozen=True)
class Candidate:
    """A version that is to be released by a file, with its runs planned."""

    store: Store
    written: WrittenRelease
    name: str
    template: EvaluationTemplate

    @classmethod
    def of(cls, store: Store, path: Path, name: str) -> "Candidate":
        written = WrittenRelease.load(path)
        [template] = _templates(store, written, checked_name(name, "--candidate"))
        return cls(store, written, name, template)

    def can_play(self, version: str) -> bool:
        """Whether a version's name says what runs it. The file's `agent` runs only the candidate."""
        config, project = load_config(Path.cwd()), self.store.project
        is_named = version in config.agents or version in runnable(config, project)[0] or bool(FORMS.fullmatch(version))
        return is_named or config.of_project(project).versions is not None

    def refuse_if_undone(self, releases: Sequence[ReleaseStatus]) -> None:
        """Refuses at once what the route would refuse at the release's turn."""
        agent = self.template.plan.agent
        undone = undone_release_of(code_of(agent), releases)
        if agent.files and undone:
            raise Conflict(why_refused(self.name, undone))

    def played_with(self, control: str) -> list[EvaluationTemplate]:
        return _templates(self.store, self.written, control, self.name)

    def submission(self, control: str | None, *, again: bool) -> Submission:
        written, plan = self.written, self.template.plan
        files = [_as_written(written.file), _as_written(written.profile), written.rules and _as_written(written.rules)]
        names = [part.name for part in written.parts]
        return Submission(
            candidate=self.name,
            control=None if control is None else checked_name(control, "--control"),
            agent=plan.agent.digest,
            # The first part tells another version under the same name from another way of releasing it.
            fingerprint=f"{code_of(plan.agent)}-{digest([plan.suite, plan.runs, plan.versions, files, names])[:12]}",
            covers_code=bool(plan.agent.files),
            profile=written.profile,
            rules=written.rules,
            monitor=written.file.monitor,
            again=again,
        )


def code_of(agent: AgentVersion) -> str:
    """Returns a digest of an agent together with the prompts and other text files that its code names."""
    return digest([agent.digest, agent.data_files])[:12]


def checked_name(name: str, option: str) -> str:
    try:
        return TypeAdapter[str](VersionName).validate_python(name)
    except ValidationError:
        raise BadInput(f"{option} takes a version's name, of 1 to 200 characters") from None


def _as_written(file: ReleaseFile | Profile | Rules) -> dict[str, Any]:
    return file.model_dump(mode="json", exclude_unset=True)


def _templates(store: Store, written: WrittenRelease, *versions: str) -> list[EvaluationTemplate]:
    """The last version is the candidate."""
    config = _with_candidate(load_config(Path.cwd()), store.project, written.file, versions[-1])
    config = with_deployed(config, store.project, *(each for each in versions if each not in config.agents))
    options = written.file.options.model_dump(exclude_unset=True)
    given = [options | {"agent": version} for version in versions]
    return templates_for(store, partial(selected, written.suite), given, config, paths=tuple(written.suite))


def _with_candidate(config: Config, project: str, file: ReleaseFile, candidate: str) -> Config:
    if file.agent is None or candidate in runnable(config, project)[0]:
        return config
    agent = config.agents.get(file.agent.run, file.agent)
    is_a_model = agent.run.partition(":")[0] in PROVIDER_DIALECTS
    if not is_a_model and not file_digests(agent, Path.cwd()):
        # Its digest covers no code, so only the name tells one build from the next, as a ban must.
        agent = agent.model_copy(update={"manifest": agent.manifest | {"version": candidate}})
    return config.with_agents({candidate: agent})
