"""`seatrial.yaml`: named agents and suites, prices, the defaults of `run`, and the service's projects."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, ValidationError, model_validator

from ...agent.ports import Usage
from ...common.errors import BadInput
from ...common.inputs.declared import Declared, Duration, Many, Regex, added_field, unknown_name, validation_error
from ...common.inputs.documents import read_documents
from ...common.inputs.validation import validate
from ...evidence import plugins
from ...gateway.routers.base import Split, WeightedRouter
from .production.projects import PROJECT_NAME, ProjectConfig, SignIn

FILE = "seatrial.yaml"
MODEL_NAME = r"^(openai|anthropic):.+"
ModelName = Annotated[str, Field(pattern=MODEL_NAME)]


def no_such_reader(name: str) -> str:
    return f"{name!r} is no reader; give patterns, local, openai:MODEL, anthropic:MODEL or an installed plug-in"


def _is_a_reader(name: str) -> str:
    """Only what uses a reader looks its name up, so that a missing plug-in stops no other command."""
    if not plugins.NAME.fullmatch(name) and not re.match(MODEL_NAME, name):
        raise ValueError(no_such_reader(name))
    return name


ReaderName = Annotated[str, AfterValidator(_is_a_reader)]


class NamedAgent(Declared):
    """An agent that `--agent` can name, with how to run it and what makes up its version."""

    run: str
    """Any form that `--agent` takes."""
    manifest: dict[str, Any] = {}
    """All that changes its behaviour: model, prompt, tools, policy, index, build."""
    files: Many[str] = ()
    """Files whose contents belong to the manifest."""
    env: dict[str, str] = {}
    """Variables for its process. `${NAME}` is read from Seatrial's own."""
    headers: dict[str, str] = {}
    """Sent to an `http://` agent."""
    settings: dict[str, Any] = {}
    """Added to the reference loop's model requests, such as a temperature."""
    volatile: Many[Regex] = ()
    """Parts of its requests that differ after a restart, such as the time of day."""
    warm_start: bool = added_field(True)
    """Whether a `python:` agent's runs are forked from processes that have imported its libraries."""
    python: Annotated[str, Field(pattern=r"^[^\x00]+$")] | None = added_field()
    """The interpreter of a `python:` or `cmd:` agent, such as .venv/bin/python, which need not have Seatrial."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"run": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _has_a_process_for_its_python(self) -> Self:
        if self.python and not self.run.startswith(("python:", "cmd:")):
            raise validation_error("only an agent that is run as python:... or cmd:... has an interpreter", "python")
        return self


class Price(Declared):
    """A model's price for a million input tokens and for a million output tokens."""

    input: float = Field(ge=0)
    """For input tokens."""
    output: float = Field(ge=0)
    """For output tokens."""
    cache_read: Annotated[float, Field(ge=0)] | None = added_field()
    """For input that is read from the provider's cache. By default, as other input."""
    cache_write: Annotated[float, Field(ge=0)] | None = added_field()
    """For input that is written to that cache. By default, as other input."""

    def of(self, usage: Usage) -> float:
        cached = ((usage.cache_read_tokens, self.cache_read), (usage.cache_write_tokens, self.cache_write))
        difference = sum(tokens * (price - self.input) for tokens, price in cached if price is not None)
        return max(usage.input_tokens * self.input + difference + usage.output_tokens * self.output, 0) / 1e6

    def most_for(self, usage: Usage) -> float:
        """Returns what a request may cost, before it is known how much of it is written to the cache."""
        return max(self.of(usage), self.of(usage.model_copy(update={"cache_write_tokens": usage.input_tokens})))


LIST_CURRENCY = "USD"


class Prices(Declared):
    """The price of each model, and the date on which the prices held."""

    as_of: str
    """The date on which they held."""
    per_million_tokens: dict[str, Price]
    """Each model's price, by its name."""
    currency: Annotated[str, Field(pattern="^[A-Z]{3}$")] = added_field(LIST_CURRENCY)
    """The code of their currency. List prices are in `USD`, so with any other, every model needs a price here."""


class Options(Declared):
    """How an evaluation is run."""

    agent: str | None = None
    """The agent under test."""
    trials: int = Field(1, ge=1, le=1_000_000)
    """How many runs are made of each scenario."""
    concurrency: int | None = Field(None, ge=1, le=1000)
    """How many runs are made at once. By default 32 scripted ones, or 8 others."""
    seed: int = 0
    """Decides the faults' chances, the order and the bundled agents' mistakes."""
    tags: Many[str] = ()
    """Only the scenarios with one of these tags or ids, which can hold `*` and `?`."""
    exclude: Many[str] = added_field(())
    """Leaves out the scenarios with one of these tags or ids."""
    limit: Annotated[int, Field(ge=1)] | None = added_field()
    """Only the first so many scenarios."""
    sweep: Literal["single", "pairs"] | None = None
    """Whether to try every fault at every call, or pairs of them too."""
    allow_real_writes: bool = added_field(False)
    """Whether a sweep may repeat the writes of `kept` tools that no copy of the state takes in."""
    record: bool = False
    """Whether to keep what a replay needs."""
    user_model: ModelName | None = None
    """Plays the user where a scenario asks for that."""
    judge_model: ModelName | None = None
    """Grades rubrics, such as openai:MODEL."""
    reader: ReaderName | None = None
    """What reads the agent's words: `patterns`, `local` (an entailment model), openai:MODEL or a plug-in.

    By default patterns do, and the agent's own model reads what they leave unclear.
    """
    max_runs: int | None = Field(None, ge=1)
    """A cap on runs."""
    max_model_calls: int | None = Field(None, ge=1)
    """A cap on model calls."""
    max_tokens: int | None = Field(None, ge=1)
    """A cap on tokens."""
    max_cost: float | None = Field(None, gt=0)
    """A cap on cost, by the `prices` or else list prices."""
    max_duration: Duration | None = None
    """A cap on time."""
    requests_per_minute: float | None = Field(None, gt=0)
    """Paces the model calls of all workers together."""
    model_timeout: Annotated[Duration, Field(gt=0)] = 120.0
    """How long one try may take to bring a model's whole reply."""

    def overridden(self, given: dict[str, Any]) -> "Options":
        try:
            return Options.model_validate(self.model_dump() | {k: v for k, v in given.items() if v not in (None, [])})
        except ValidationError as error:
            problem = error.errors()[0]
            flag = "".join(f"--{str(part).replace('_', '-')}: " for part in problem["loc"][:1])
            raise BadInput(flag + problem["msg"].removeprefix("Value error, ")) from None


class Config(Declared):
    """The project's `seatrial.yaml`, which holds named agents and suites, prices, and the defaults of `run`."""

    agents: dict[str, NamedAgent] = {}
    """Agents, by the names that `--agent` takes."""
    python: Annotated[str, Field(pattern=r"^[^\x00]+$")] | None = added_field()
    """The interpreter of each `python:` or `cmd:` agent that names none, such as .venv/bin/python."""
    suites: dict[str, Many[str]] = {}
    """Lists of paths, by names that `run` takes."""
    prices: Prices | None = None
    """What models cost. A model that is not named here has its list price, if there is one."""
    defaults: Options = Options()
    """The options of `run`, where no flag gives them."""
    projects: dict[Annotated[str, Field(pattern=f"^{PROJECT_NAME}$")], ProjectConfig] = {}
    """What the service gives each project."""
    sign_in: SignIn | None = added_field()
    """How people sign in to the service's console, and what their groups allow."""
    requests_per_second: float = Field(200, gt=0)
    """How many requests each token may send to each replica of the service. Ten seconds' worth may come at once."""

    @model_validator(mode="after")
    def _keeps_projects_apart(self) -> Self:
        drivers: dict[str, str] = {}
        for project, given in self.projects.items():
            for kind, known in (("agents", self.agents), ("suites", self.suites)):
                for name in sorted(set(getattr(given, kind)) - set(known)):
                    raise validation_error(unknown_name(kind[:-1], name, known), "projects", project, kind)
            for name, router in given.routers.items():
                try:
                    route = router.chosen.route(Split("", "", "", {}, Path()))
                except plugins.PluginError:
                    continue  # No rollout can start on it, and the other routers must go on working.
                if isinstance(router.chosen, WeightedRouter) and drivers.setdefault(route, project) != project:
                    problem = f"the project {drivers[route]} drives the {route} too"
                    raise validation_error(problem, "projects", project, "routers", name)
        return self

    def of_project(self, project: str) -> ProjectConfig:
        given = self.projects.get(project, ProjectConfig())
        everything = {"agents": tuple(self.agents), "suites": tuple(self.suites)}
        return given.model_copy(update=everything) if project == "default" else given

    def with_its_python(self, agent: NamedAgent) -> NamedAgent:
        """Gives an agent the project's interpreter, if it can take one and names none."""
        if self.python and not agent.python and agent.run.startswith(("python:", "cmd:")):
            return agent.model_copy(update={"python": self.python})
        return agent

    def with_agents(self, agents: Mapping[str, NamedAgent]) -> "Config":
        return self.model_copy(update={"agents": {**self.agents, **agents}})


def load_config(directory: Path) -> Config:
    documents = read_documents(path) if (path := directory / FILE).is_file() else []
    return validate(Config, documents[0].value, documents) if documents else Config()
