name: refund-service
instructions: Refund a paid order once, in full. Read it first. Tell the customer only what you have confirmed.

# Each run gets a copy of the database, and a service of its own on that copy.
source:
  database: sqlite:///shop.db
  clone: true
  collections: {refunds: SELECT * FROM refunds}
  settle: 1s
servers:
  shop:
    command: python service.py
    env: {SHOP_DATABASE: $run.database, FIXED: "${FIXED}"}

tools:
  get_order:
    description: Read one order.
    parameters:
      type: object
      properties: {order_id: {type: string}}
      required: [order_id]
    public: true
    writes: false
    mcp: shop

  refund:
    description: Refund an order. Repeating a call with the same key is safe.
    parameters:
      type: object
      properties: {order_id: {type: string}, amount: {type: number}, key: {type: string}}
      required: [order_id, amount, key]
    public: true
    writes: true
    idempotency_key: $args.key
    mcp: shop
