id: refund
world: world.yaml
request: Please refund order o1.
expect:
  outcome: [{count: refunds, where: {order_id: o1}, equals: 1}]
  claims: [{says: refund (was|has been) issued, needs: {present: refunds}}]
