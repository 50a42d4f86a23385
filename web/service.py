"""What every route has at hand, and how it reads a body."""

import codecs
from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar
from urllib.parse import quote

from fastapi import Depends, HTTPException, Request
from pydantic import TypeAdapter, ValidationError
from temporalio.client import Client

from seatrial.evidence.store import Store
from seatrial.web.access import Tokens

T = TypeVar("T")


@dataclass(frozen=True)
class Service:
    store: Store
    client: Client
    tokens: Tokens
    temporal_ui: str | None

    def workflow_url(self, workflow: str) -> str | None:
        return (
            self.temporal_ui
            and f"{self.temporal_ui}/namespaces/{self.client.namespace}/workflows/{quote(workflow, safe='')}"
        )


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _body(request: Request) -> bytes:
    return await request.body()


Serving = Annotated[Service, Depends(_service)]
Body = Annotated[bytes, Depends(_body)]


class Shape(Generic[T]):
    """A JSON body, read whatever its content type says, and described in OpenAPI."""

    def __init__(self, kind: type[T]) -> None:
        self._adapter = TypeAdapter(kind)

    def read(self, body: bytes) -> T:
        try:
            return self._adapter.validate_json(body.removeprefix(codecs.BOM_UTF8) or b"{}")
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, e['loc'])) or 'the body'}: {e['msg']}" for e in error.errors()[:5])
            raise HTTPException(422, "; ".join(problems)) from None

    @property
    def openapi(self) -> dict[str, Any]:
        schema = self._adapter.json_schema()
        definitions = schema.pop("$defs", {})

        def inlined(part: Any) -> Any:
            if isinstance(part, dict):
                return (
                    inlined(definitions[part["$ref"].split("/")[-1]])
                    if "$ref" in part
                    else {k: inlined(v) for k, v in part.items()}
                )
            return [inlined(item) for item in part] if isinstance(part, list) else part

        return {"requestBody": {"content": {"application/json": {"schema": inlined(schema)}}}}
