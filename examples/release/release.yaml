# The same file serves every release. `main` is a router that the service's seatrial.yaml gives the project.
route: support
suite: [scenarios]
agent: python:support:answer # the code in this checkout, whatever the candidate is called
options: {max_tokens: 2000000}
rollout:
  stages: [5, 25, 100]
  expected_traffic: 2000/h
  watch: 24h # so long, the previous version stays deployed
  router: main
