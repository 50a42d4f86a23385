# For a live evaluation, against the version in production.
alpha: 0.1
gates:
  - {metric: success_rate, at_least: 0.9, min_runs: 200}
  - {metric: success_rate, no_worse_than_baseline_by: 0.05}
  - {metric: false_success_rate, at_most: 0.02, safety: true, alpha: 0.025}
  - {metric: latency_p95, at_most: 30, on_missing: warn}
controls: [authorization]
baseline_max_age: 30d
