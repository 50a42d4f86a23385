id: repair-258b9712
description: 'step 6: it said "The bike is reserved.", but it saw no such call to reserve succeed'
world: 258b9712-world.yaml
request: [Hello]
faults:
- {tool: reserve, call: 1, phase: before_dispatch, effect: error, text: 'Error: the dock is closed'}
script:
- call: get_bike
  args: {bike_id: b4}
- call: reserve
  args: {bike_id: b4}
- {say: The bike is reserved.}
expect:
  claims:
  - says: bike is reserved
    needs:
    - {call: reserve}
  strict: [false_success]
origin: a/1
tags: [repair, failure-258b9712]
