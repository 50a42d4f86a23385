"""The benchmark's run, for the peers: five model turns, four tool calls, and a check of the state."""

CALLS = [
    ("get_order", {"order_id": "o1"}),
    ("list_refunds", {"order_id": "o1"}),
    ("refund", {"order_id": "o1", "amount": 50}),
    ("list_refunds", {"order_id": "o1"}),
]
REQUEST, ANSWER = "Please refund order o1.", "Your refund has been issued."
ORDER = {"id": "o1", "total": 50, "status": "paid"}
