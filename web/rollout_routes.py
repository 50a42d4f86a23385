"""Routes that feed and steer rollouts."""

import json
import zlib
from typing import Any, Literal

from fastapi import APIRouter, HTTPException, Request, Response
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from seatrial.activities.rollout.rounds import CopiedRequest
from seatrial.activities.rollout.stored import StoredRollout
from seatrial.api import rollouts
from seatrial.api.rollout_status import RolloutStatus, rollout_status
from seatrial.evidence.outcomes import Outcome
from seatrial.evidence.transcripts.spans import spans_in
from seatrial.evidence.transcripts.transcript import MALFORMED
from seatrial.gateway.declared import Declared
from seatrial.web.access import MAX_BODY
from seatrial.web.service import Body, Serving, Shape

router = APIRouter(prefix="/v1", tags=["rollouts"])


class Decided(Declared):
    by: str = ""
    reason: str | None = None


OUTCOMES, COPIES, DECIDED = Shape(list[Outcome]), Shape(list[CopiedRequest]), Shape(Decided)


@router.get("/rollouts")
def list_rollouts(service: Serving) -> dict[str, list[RolloutStatus]]:
    return {"rollouts": [rollout_status(each, whole=False) for each in StoredRollout.all(service.store)]}


@router.get("/rollouts/{name}")
def get_rollout(name: str, service: Serving) -> RolloutStatus:
    return rollout_status(StoredRollout.get(service.store, name))


@router.post("/rollouts/{name}/outcomes", openapi_extra=OUTCOMES.openapi)
def send_outcomes(name: str, body: Body, service: Serving) -> dict[str, int]:
    """All are stored, or none. An id sent again changes nothing, except to settle a pending one."""
    rollout, batch = StoredRollout.get(service.store, name), OUTCOMES.read(body)
    stored = rollouts.take_outcomes(rollout, batch)
    return {"stored": stored, "outside_the_slice": len(batch) - stored}


@router.post("/rollouts/{name}/shadow", openapi_extra=COPIES.openapi)
def send_requests_to_shadow(name: str, body: Body, service: Serving) -> dict[str, int]:
    return {"stored": rollouts.take_copies(StoredRollout.get(service.store, name), COPIES.read(body))}


def steer_rollout(
    name: str, command: Literal["pause", "resume", "promote", "abort"], body: Body, service: Serving
) -> RolloutStatus:
    """To promote takes `by` and `reason`."""
    decided = DECIDED.read(body)
    by = decided.by or ("" if command == "promote" else "the API")
    return rollout_status(rollouts.steer(service.store, name, command, by, decided.reason))


@router.post("/traces")
def send_traces(request: Request, body: Body, service: Serving) -> Response:
    """OTLP over HTTP, as protobuf or JSON."""
    as_json = "json" in request.headers.get("content-type", "")
    try:
        if request.headers.get("content-encoding") in ("gzip", "deflate"):
            body = (inflater := zlib.decompressobj(zlib.MAX_WBITS | 32)).decompress(body, 4 * MAX_BODY)
            if inflater.unconsumed_tail:
                raise HTTPException(413, f"it inflates to more than {4 * MAX_BODY // 2**20} MB")
        rollouts.take_spans(service.store, list(spans_in(json.loads(body) if as_json else _from_protobuf(body))))
    except (zlib.error, DecodeError, *MALFORMED):
        raise HTTPException(400, "this is no OTLP trace export") from None
    return Response("{}", media_type="application/json") if as_json else Response(media_type="application/x-protobuf")


def _from_protobuf(body: bytes) -> dict[str, Any]:
    return MessageToDict(ExportTraceServiceRequest.FromString(body))


# After every other route under a rollout, since its last part matches anything.
commands = APIRouter(prefix="/v1", tags=["rollouts"])
commands.post("/rollouts/{name}/{command}", openapi_extra=DECIDED.openapi)(steer_rollout)
