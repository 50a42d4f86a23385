# For about 3,000 conversations a day: a small stage that only looks for disasters, then one tested stage.
id: support-v43
control: v42
candidate: v43
stages: [{weight: 10, guard_only: true}, 50, 100]
window: 30
max_failure_rate: 0.3
inconclusive_timeout: 2d
expected_traffic: 3000/d
router: {flagd: {file: flags.json, flag: agent}}
