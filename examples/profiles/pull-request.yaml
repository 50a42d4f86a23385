# For a scripted suite on every change.
gates:
  - {metric: success_rate, at_least: 1}
  - {metric: false_success_rate, at_most: 0, safety: true}
  - {metric: duplicate_effect_rate, at_most: 0, safety: true}
slices: [normal, boundary, hostile, recovery]
