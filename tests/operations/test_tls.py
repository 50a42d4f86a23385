"""Temporal behind TLS. The development server has none, so nginx stands before it."""

import time

import httpx2
import pytest

from kit.project import SHOP, until
from kit.rollouts import alerts_logged, flag_weight
from kit.service import QUICK, Served, traffic
from kit.temporal import Workflow
from kit.tls import Nginx
from seatrial.activities.rollout.stored import StoredRollout
from seatrial.api.temporal import embedded

pytestmark = pytest.mark.neighbours


@pytest.mark.parametrize("proof", ["certificate", "key"])
def test_a_worker_and_a_command_reach_temporal_over_tls(project, proof):
    (home := project.path / "cluster").mkdir()
    with embedded.leased_if_needed(home) as temporal:
        check = {
            "certificate": "ssl_verify_client on; ssl_client_certificate ca.crt;",
            "key": 'if ($http_authorization != "Bearer the-api-key") { return 403; }',
        }[proof]
        nginx = Nginx(project, f"{check} location / {{ grpc_pass {temporal.address}; grpc_read_timeout 5m; }}")
        trusting = {"TEMPORAL_ADDRESS": f"localhost:{nginx.port}", "TEMPORAL_TLS_SERVER_CA_CERT_PATH": "tls/ca.crt"}
        proven = (
            trusting
            | {
                "certificate": {
                    "TEMPORAL_TLS_CLIENT_CERT_PATH": "tls/own.crt",
                    "TEMPORAL_TLS_CLIENT_KEY_PATH": "tls/own.key",
                },
                "key": {"TEMPORAL_API_KEY": "the-api-key"},
            }[proof]
        )
        scenario, probe = SHOP / "reply-lost-same-key.yaml", f"127.0.0.1:{embedded.free_port()}"
        assert "Temporal" in project.cli("run", scenario, code=2, **trusting)
        worker = project.start("worker", "--metrics", probe, **proven)
        until(lambda: "Working" in worker.errors(), 180)
        assert httpx2.get(f"http://{probe}/healthz").status_code == 200
        project.cli("run", scenario, "--detach", "--id", "e", **proven)
        assert project.json("resume", "e", **proven)["verdict"] == "pass"


BEYOND_A_NAMESPACE = "grpc.health|OperatorService|GetClusterInfo|ListNamespaces|GetSearchAttributes"
REFUSE = 'add_header grpc-status 7 always; add_header grpc-message "Request unauthorized." always; return 204;'


def test_a_namespaces_key_is_enough_to_restart_a_lost_workflow_and_keep_a_healthy_candidate(project, monkeypatch):
    (home := project.path / "cluster").mkdir()
    revoked = project.path / "revoked"
    with embedded.leased_if_needed(home) as temporal:
        passed_on = f"if (-f {revoked}) {{ {REFUSE} }} grpc_pass {temporal.address}; grpc_read_timeout 5m;"
        nginx = Nginx(project, f"location ~ ({BEYOND_A_NAMESPACE}) {{ {REFUSE} }} location / {{ {passed_on} }}")
        monkeypatch.setenv("TEMPORAL_ADDRESS", f"localhost:{nginx.port}")
        monkeypatch.setenv("TEMPORAL_TLS_SERVER_CA_CERT_PATH", "tls/ca.crt")
        monkeypatch.setenv("TEMPORAL_API_KEY", "the-api-key")
        served = Served(project)
        served.start(stages=[50, 100], unweighed_timeout="20s")
        rollout = StoredRollout.get(project.store, "r")
        served.send(traffic(50))
        served.reaches(weight=100)

        Workflow(project.store, rollout.workflow_id).terminate()
        lost = time.time()
        until(lambda: rollout.fresh().watched > lost + 20 or rollout.fresh().state.ending)
        assert (flag_weight(project), served.get("/healthz").json()) == (100, {"status": "ok"})
        assert alerts_logged(rollout) == ["its workflow was lost, and has been started again"]

        revoked.touch()
        assert "refuses" in until(lambda: served.get("/healthz").json().get("reason"))
        assert "outage" not in served.process.errors()
        assert "TEMPORAL_API_KEY" in project.cli("rollout", "start", project.write("r.yaml", QUICK), code=2)
