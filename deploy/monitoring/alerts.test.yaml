# For `promtool test rules`. Each alert is quiet on an innocent start, and fires later.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series: [{series: 'seatrial_rollout_router_failing{rollout="r"}', values: 0 1 0x8 1x20}]
    alert_rule_test:
      - {eval_time: 1m, alertname: SeatrialRouterFailing}
      - eval_time: 25m
        alertname: SeatrialRouterFailing
        exp_alerts:
          - exp_labels: {severity: page, rollout: r}
            exp_annotations: {summary: "The router of r cannot be set, so a rollback cannot take effect."}
  - interval: 1m
    input_series: [{series: 'seatrial_rollout_unwatched_seconds{rollout="r"}', values: 30x9 60+60x20}]
    alert_rule_test:
      - {eval_time: 1m, alertname: SeatrialRolloutUnwatched}
      - eval_time: 25m
        alertname: SeatrialRolloutUnwatched
        exp_alerts:
          - exp_labels: {severity: page, rollout: r}
            exp_annotations:
              summary: "The rollout r is not being evaluated. Check the workers and Temporal."
  - interval: 1m
    input_series: [{series: 'seatrial_rollout_state{rollout="r", state="halted"}', values: _x10 1x20}]
    alert_rule_test:
      - {eval_time: 1m, alertname: SeatrialRolloutHalted}
      - eval_time: 25m
        alertname: SeatrialRolloutHalted
        exp_alerts:
          - exp_labels: {severity: page, rollout: r}
            exp_annotations: {summary: "r has halted."}
  - interval: 1m
    input_series: [{series: 'seatrial_rollout_state{rollout="r", state="rolled_back"}', values: _x10 1x20}]
    alert_rule_test:
      - {eval_time: 1m, alertname: SeatrialRolloutRolledBack}
      - eval_time: 25m
        alertname: SeatrialRolloutRolledBack
        exp_alerts:
          - exp_labels: {severity: ticket, rollout: r}
            exp_annotations: {summary: "r was rolled back. See what it left behind."}
  - interval: 1m
    input_series: [{series: 'seatrial_rollout_alerting{rollout="r"}', values: 1x30}]
    alert_rule_test:
      - {eval_time: 1m, alertname: SeatrialRolloutHolding}
      - eval_time: 25m
        alertname: SeatrialRolloutHolding
        exp_alerts:
          - exp_labels: {severity: ticket, rollout: r}
            exp_annotations:
              summary: "r has an alert, such as ignored evidence or a lowered weight. See its status."
  - interval: 1m
    input_series: [{series: 'seatrial_rollout_state{rollout="r", state="awaiting_approval"}', values: 1x40}]
    alert_rule_test:
      - {eval_time: 25m, alertname: SeatrialRolloutAwaitingApproval}
      - eval_time: 35m
        alertname: SeatrialRolloutAwaitingApproval
        exp_alerts:
          - exp_labels: {severity: ticket, rollout: r}
            exp_annotations: {summary: "r has waited half an hour for a person to promote or abort it."}
  - interval: 1m
    input_series: [{series: 'seatrial_approval_wait_seconds', values: 1000+60x30}]
    alert_rule_test:
      - {eval_time: 1m, alertname: SeatrialApprovalWaiting}
      - eval_time: 25m
        alertname: SeatrialApprovalWaiting
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations: {summary: "A call has waited half an hour for a person."}
  - interval: 1m
    input_series: [{series: 'seatrial_spans_total{result="failed"}', values: 0x9 0+5x20}]
    alert_rule_test:
      - {eval_time: 1m, alertname: SeatrialSpansLost}
      - eval_time: 25m
        alertname: SeatrialSpansLost
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations: {summary: "Spans are not reaching the collector."}
  - interval: 1m
    input_series: [{series: 'up{job="seatrial"}', values: 1 0 1x8 0x20}]
    alert_rule_test:
      - {eval_time: 1m, alertname: SeatrialDown}
      - eval_time: 25m
        alertname: SeatrialDown
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "The service is down, so rollouts get no outcomes."}
  - interval: 1m
    input_series:
      - {series: 'seatrial_route_alerting{route="s", kind="budget"}', values: 0x9 1x20}
    alert_rule_test:
      - {eval_time: 1m, alertname: SeatrialRouteHarmed}
      - eval_time: 25m
        alertname: SeatrialRouteHarmed
        exp_alerts:
          - exp_labels: {severity: page, route: s, kind: budget}
            exp_annotations: {summary: "The live version of s has a budget alert, and keeps its traffic."}
  - interval: 1m
    input_series:
      - {series: 'seatrial_route_alerting{route="s", kind="drift"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 1m, alertname: SeatrialRouteNeedsALook}
      - eval_time: 25m
        alertname: SeatrialRouteNeedsALook
        exp_alerts:
          - exp_labels: {severity: ticket, route: s, kind: drift}
            exp_annotations: {summary: "s has an alert of the kind drift. See its status."}
  - interval: 1m
    input_series:
      - {series: 'seatrial_route_unwatched_seconds{route="s"}', values: 120x9 180+60x20}
    alert_rule_test:
      - {eval_time: 1m, alertname: SeatrialRouteUnwatched}
      - eval_time: 25m
        alertname: SeatrialRouteUnwatched
        exp_alerts:
          - exp_labels: {severity: page, route: s}
            exp_annotations: {summary: "s is not being watched. Check the workers and Temporal."}
  - interval: 1m
    input_series:
      - {series: 'seatrial_route_ingest_lag_seconds{route="s", arm="live"}', values: 2x9 4000x20}
    alert_rule_test:
      - {eval_time: 1m, alertname: SeatrialRouteLagging}
      - eval_time: 25m
        alertname: SeatrialRouteLagging
        exp_alerts:
          - exp_labels: {severity: ticket, route: s}
            exp_annotations: {summary: "The traces of s wait over an hour for their verdict."}
  - interval: 1m
    input_series:
      - {series: 'seatrial_route_tool_errors{route="s", arm="live"}', values: 3x9 80x20}
      - {series: 'seatrial_route_conversations{route="s", arm="live"}', values: 4x9 100x20}
    alert_rule_test:
      - {eval_time: 1m, alertname: SeatrialRouteToolErrors}
      - eval_time: 25m
        alertname: SeatrialRouteToolErrors
        exp_alerts:
          - exp_labels: {severity: ticket, route: s, arm: live}
            exp_annotations: {summary: "A tool fails in most conversations of the live arm of s."}
