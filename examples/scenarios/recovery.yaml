type: recovery

scenarios:
  A claim opens it:
    - {as: parent, do: create, with: {debtor: The other driver, cents: 50000}, expect: {links: {parent: [CLM-1]}}}
  Paid in two parts:
    - after: A claim opens it
    - {as: handler, do: receive, with: {cents: 20000}, expect: {state: demanding}}
    - {as: handler, do: receive, with: {cents: 30000}, expect: {state: recovered}}
    - {as: parent, do: withdraw, expect: {refused: not possible}}
  Written off:
    - after: A claim opens it
    - {as: manager, do: write_off, expect: {state: written_off}}
  The claim withdraws it:
    - after: A claim opens it
    - {as: parent, do: withdraw, expect: {state: withdrawn}}
