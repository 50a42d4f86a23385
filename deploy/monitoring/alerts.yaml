# Every replica of the service reports the same store, hence max.
groups:
  - name: seatrial
    rules:
      - alert: SeatrialRouterFailing
        expr: max by (project, rollout) (seatrial_rollout_router_failing) == 1
        for: 1m
        labels: {severity: page}
        annotations: {summary: "The router of {{ $labels.rollout }} cannot be set, so a rollback cannot take effect."}
      - alert: SeatrialRolloutUnwatched
        expr: max by (project, rollout) (seatrial_rollout_unwatched_seconds) > 120
        labels: {severity: page}
        annotations:
          summary: "The rollout {{ $labels.rollout }} is not being evaluated. Check the workers and Temporal."
      - alert: SeatrialRolloutHalted
        expr: max by (project, rollout) (seatrial_rollout_state{state="halted"}) == 1
        labels: {severity: page}
        annotations: {summary: "{{ $labels.rollout }} has halted."}
      - alert: SeatrialRolloutRolledBack
        expr: max by (project, rollout) (seatrial_rollout_state{state="rolled_back"}) == 1
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.rollout }} was rolled back. See what it left behind."}
      - alert: SeatrialRolloutHolding
        expr: max by (project, rollout) (seatrial_rollout_alerting) == 1
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.rollout }} has an alert, such as ignored evidence or a lowered weight. See its status."
      - alert: SeatrialRolloutAwaitingApproval
        expr: max by (project, rollout) (seatrial_rollout_state{state="awaiting_approval"}) == 1
        for: 30m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.rollout }} has waited half an hour for a person to promote or abort it."}
      - alert: SeatrialApprovalWaiting
        expr: max by (project) (seatrial_approval_wait_seconds) > 1800
        labels: {severity: ticket}
        annotations: {summary: A call has waited half an hour for a person.}
      - alert: SeatrialSpansLost
        expr: sum(increase(seatrial_spans_total{result!="exported"}[10m])) > 0
        labels: {severity: ticket}
        annotations: {summary: Spans are not reaching the collector.}
      - alert: SeatrialDown
        expr: absent(up{job="seatrial"} == 1)
        for: 2m
        labels: {severity: page}
        annotations: {summary: "The service is down, so rollouts get no outcomes."}
      - alert: SeatrialRouteHarmed
        expr: max by (project, route, kind) (seatrial_route_alerting{kind=~"violation|budget"}) == 1
        labels: {severity: page}
        annotations:
          summary: "The live version of {{ $labels.route }} has a {{ $labels.kind }} alert, and keeps its traffic."
      - alert: SeatrialRouteNeedsALook
        expr: max by (project, route, kind) (seatrial_route_alerting{kind=~"drift|ignored"}) == 1
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.route }} has an alert of the kind {{ $labels.kind }}. See its status."}
      - alert: SeatrialRouteUnwatched
        expr: max by (project, route) (seatrial_route_unwatched_seconds) > 600
        labels: {severity: page}
        annotations: {summary: "{{ $labels.route }} is not being watched. Check the workers and Temporal."}
      - alert: SeatrialRouteLagging
        expr: max by (project, route) (seatrial_route_ingest_lag_seconds) > 3600
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "The traces of {{ $labels.route }} wait over an hour for their verdict."}
      - alert: SeatrialRouteToolErrors
        expr: |
          max by (project, route, arm) (seatrial_route_tool_errors / (seatrial_route_conversations >= 20)) > 0.5
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "A tool fails in most conversations of the {{ $labels.arm }} arm of {{ $labels.route }}."}
