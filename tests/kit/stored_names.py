"""Every name under which something is stored or sent: the fields of documents and payloads, and their fixed values."""

from pydantic import TypeAdapter

from seatrial.activities.load.stages import LoadPlan
from seatrial.activities.messages import EvaluationInput, RunProgress, RunRef
from seatrial.activities.plan import EvaluationTemplate, StoredCase
from seatrial.activities.rollout.log import DecisionEntry
from seatrial.activities.rollout.messages import ChoreResult, RolloutStep
from seatrial.activities.rollout.sources.rounds import CopiedRequest
from seatrial.activities.rollout.stored import RolloutPlan
from seatrial.api.rollout.status import RolloutStatus
from seatrial.evaluators.release.calibration import Calibration
from seatrial.evaluators.release.load import LoadReport
from seatrial.evaluators.release.scorecard import Scorecard
from seatrial.evaluators.rollout.state import RolloutState
from seatrial.evidence.events import Event
from seatrial.evidence.failures import KnownFailure, StoredReport
from seatrial.evidence.outcomes import Outcome
from seatrial.evidence.telemetry.span import Span
from seatrial.evidence.verdicts import RunResult
from seatrial.scenarios.formats.world import World

STORED = {
    "calibration": Calibration,
    "case": StoredCase,
    "copied request": CopiedRequest,
    "decision": DecisionEntry,
    "evaluation input": EvaluationInput,
    "event": Event,
    "failure": KnownFailure,
    "failure report": StoredReport,
    "load plan": LoadPlan,
    "load report": LoadReport,
    "outcome": Outcome,
    "progress": RunProgress,
    "rollout plan": RolloutPlan,
    "rollout state": RolloutState,
    "rollout status": RolloutStatus,
    "rollout step": RolloutStep,
    "rollout chore": ChoreResult,
    "run input": RunRef,
    "run result": RunResult,
    "scorecard": Scorecard,
    "span": Span,
    "template": EvaluationTemplate,
    "world": World,
}


def stored_names():
    """Paths such as `event.status`, and values such as `event.status=committed`."""
    schemas = {label: TypeAdapter(kind).json_schema() for label, kind in STORED.items()}
    return {name for label, schema in schemas.items() for name in _names(schema, label, schema.get("$defs", {}))}


def _names(schema, path, definitions):
    if not isinstance(schema, dict):
        return
    if "$ref" in schema:
        schema = definitions[schema["$ref"].split("/")[-1]]
    yield path
    yield from (f"{path}={value}" for value in schema.get("enum", [schema["const"]] if "const" in schema else []))
    for name, field in schema.get("properties", {}).items():
        yield from _names(field, f"{path}.{name}", definitions)
    alternatives = [part for key in ("anyOf", "oneOf", "prefixItems") for part in schema.get(key, ())]
    values = [schema.get("items"), schema.get("additionalProperties"), *schema.get("patternProperties", {}).values()]
    for part in (*alternatives, *values):
        yield from _names(part, path, definitions)
