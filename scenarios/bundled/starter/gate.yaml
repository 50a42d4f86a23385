# What `--baseline` applies when no profile is given. To change it, edit this file and give `--profile gate.yaml`.
about: suite
gates:
  - {metric: broken_scenarios, at_most: 0}
  - {metric: new_violations, at_most: 0}
