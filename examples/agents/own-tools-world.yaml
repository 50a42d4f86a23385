name: shop-with-own-tools
source:
  database: sqlite:///../refund-service/shop.db
  clone: true
  collections: {refunds: SELECT * FROM refunds}
  settle: 1s
tools:
  get_order: {own: true, writes: false, public: true}
  refund:
    own: true
    writes: true
    public: true
    idempotency_key: $args.key
