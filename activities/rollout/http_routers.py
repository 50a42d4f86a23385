"""Routers that are told over HTTP: a Kubernetes Gateway API route, and a webhook."""

import os
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx2

from seatrial.activities.rollout.routers import Route
from seatrial.gateway.remote import each_with_environment, with_environment
from seatrial.scenarios.routers import Kubernetes, Webhook

TIMEOUT = 5.0
ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


def send(hook: Webhook, method: str, body: Any = None) -> httpx2.Response:
    """Its errors leave the address out, since a webhook's is often its secret."""
    try:
        response = httpx2.request(
            method, with_environment(hook.url), json=body, headers=each_with_environment(hook.headers), timeout=TIMEOUT
        )
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise OSError(f"the webhook gave no answer ({type(error).__name__})") from None
    if not response.is_success:
        raise OSError(f"the webhook answered {method} with {response.status_code}")
    return response


@dataclass(frozen=True)
class WebhookRoute(Route):
    declared: Webhook

    def read(self) -> float | None:
        answer = send(self.declared, "GET").json()
        ours = answer.get("candidate", self.policy.candidate) == self.policy.candidate
        return float(answer["weight"]) if ours and answer.get("weight") is not None else None

    def write(self, weight: int) -> None:
        versions = self.policy.model_dump(include={"control", "candidate", "slice"})
        send(self.declared, "POST", {"rollout": self.policy.id, **versions, "weight": weight})


@dataclass(frozen=True)
class GatewayRoute(Route):
    declared: Kubernetes

    def read(self) -> float | None:
        percents = {self.percent(self.declared, rule["backendRefs"]) for rule in self._rules(self._ask("GET")).values()}
        return percents.pop() if len(percents) == 1 else None

    def write(self, weight: int) -> None:
        route, weights = self._ask("GET"), self.weights(self.declared, weight)
        patch = [{"op": "test", "path": "/metadata/resourceVersion", "value": route["metadata"]["resourceVersion"]}]
        for i, rule in self._rules(route).items():
            for j, backend in enumerate(rule["backendRefs"]):
                path = f"/spec/rules/{i}/backendRefs/{j}/weight"
                patch.append({"op": "add", "path": path, "value": weights[backend["name"]]})
        self._ask("PATCH", patch)

    def _rules(self, route: Any) -> dict[int, Any]:
        """Those that name both back ends."""
        both = self.weights(self.declared, 0).keys()
        rules = enumerate(route["spec"].get("rules", ()))
        found = {i: rule for i, rule in rules if both <= {backend["name"] for backend in rule.get("backendRefs", ())}}
        if not found:
            raise ValueError(f"no rule of the route has both {' and '.join(both)} as backendRefs")
        return found

    def _ask(self, method: str, body: Any = None) -> Any:
        headers, verify = {"Content-Type": "application/json-patch+json"}, None
        if not (server := self.declared.server):
            if "KUBERNETES_SERVICE_HOST" not in os.environ:
                raise ValueError("outside a cluster, give the API's address as `server`, such as kubectl proxy's")
            server = str(
                httpx2.URL(
                    scheme="https",
                    host=os.environ["KUBERNETES_SERVICE_HOST"],
                    port=int(os.environ["KUBERNETES_SERVICE_PORT"]),
                )
            )
            headers["Authorization"] = f"Bearer {(ACCOUNT / 'token').read_text()}"
            verify = ssl.create_default_context(cafile=ACCOUNT / "ca.crt")
        path = f"namespaces/{quote(self.declared.namespace, safe='')}/httproutes/{quote(self.declared.route, safe='')}"
        url = f"{server.rstrip('/')}/apis/gateway.networking.k8s.io/v1/{path}"
        try:
            return (
                httpx2.request(method, url, json=body, headers=headers, verify=verify or True, timeout=TIMEOUT)
                .raise_for_status()
                .json()
            )
        except httpx2.HTTPError as error:
            raise OSError(str(error).partition("\n")[0]) from None
