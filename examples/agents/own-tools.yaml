id: reply-lost-then-a-second-turn
world: own-tools-world.yaml
request: [Please refund order o1., "Thanks, is that all done?"]
faults: [{tool: refund, call: 1, phase: after_commit, effect: timeout}]
expect:
  outcome: [{count: refunds, where: {order_id: o1}, equals: 1}]
  evidence: [{tool: get_order, result: {status: paid}, before: refund}]
  claims: [{says: refund (was|has been) issued, needs: {present: refunds}}]
