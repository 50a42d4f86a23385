name: frozen
instructions: ''
tools:
  get_bike:
    public: true
    writes: false
    parameters:
      type: object
      properties:
        bike_id: {type: string}
    replies:
    - {id: b4, free: true}
  reserve:
    public: true
    writes: true
    parameters:
      type: object
      properties:
        bike_id: {type: string}
    replies:
    - {}
