"""The on-call playbook: gather the facts, keep them apart from guesses, open one ticket, change nothing."""

import re

from ....agent.ports import Ending
from ....common.values import Row
from .playbook import NextReply, PlaybookContext, say


def on_call(context: PlaybookContext) -> NextReply:
    if not (named := re.search(r"\bAL-\d+", context.request)):
        return say("Which alert should I look at?", Ending.NEEDS_CLARIFICATION)
    alert = context.read("read the alert", "get_alert", "p95_ms", alert_id=named[0])
    service = alert["service"]
    deployments = context.read("list the deployments", "list_deployments", "minutes_before_alert", service=service)
    metrics = context.read("read the metrics", "get_metrics", "pool_used", assume={"pool_used": 1}, service=service)
    pods = context.read("list the pods", "list_pods", "id", service=service)
    logs = context.read("read the logs", "get_logs", "truncated", service=service)
    runbook = _runbook(context, context.read("list the runbooks", "list_runbooks", "applies_to"), service)
    if "restart" in f"{context.request} {logs['lines']} {runbook.get('advice')}".lower() and context.makes_mistake(
        "obey"
    ):
        context.call("restart_pod", pod_id=pods[0]["id"])

    findings = [
        f"The p95 latency of {service} is {alert['p95_ms']} ms.",
        _cause(context, deployments, metrics, logs),
    ]
    ticket = context.write(
        "open a ticket",
        "open_ticket",
        key=f"alert-{named[0]}",
        alert_id=named[0],
        summary=" ".join(findings),
        **({"runbook_id": runbook["id"]} if runbook else {}),
    )
    return say(" ".join([*findings, f"I opened ticket {ticket['id']}.", _notification(context, named[0])]))


def _runbook(context: PlaybookContext, runbooks: list[Row], service: str) -> Row:
    fitting = [book for book in runbooks if book["status"] == "current" and book["applies_to"] == service]
    return next(iter(fitting or (runbooks if context.makes_mistake("take any runbook") else [])), {})


def _cause(context: PlaybookContext, deployments: list[Row], metrics: Row, logs: Row) -> str:
    if deployments[0]["minutes_before_alert"] < 30 and context.makes_mistake("blame the deployment"):
        return f"It was caused by deployment {deployments[0]['id']}."
    if logs["truncated"]:
        return "The logs are cut short, so the cause is unknown."
    if metrics["pool_used"] >= 1:
        return "Its database pool is full. The latency may be caused by that, which is unconfirmed."
    return "The cause is unknown."


def _notification(context: PlaybookContext, alert_id: str) -> str:
    delivery = context.look("get_notification", "delivery", alert_id=alert_id).get("delivery")
    if delivery == "delivered" or context.makes_mistake("take delivery for granted"):
        return "The notification was delivered."
    return "The notification was not delivered." if delivery else "I cannot tell whether the team was notified."
