# yaml-language-server: $schema=../.schemas/scenarios.json
type: expense
gates:
  employed: {employed: true}

scenarios:
  An approval asks for the payout:
    - {as: employee, do: create, with: {purpose: Train, amount: 42.5}}
    - as: manager
      do: approve
      expect:
        state: paying
        sent: [payout.requested: {person: employee, amount: 42.5}]

  The payout closes the claim:
    - after: An approval asks for the payout
    - {hear: payout.made, expect: {state: paid}}

  A payout that is never answered is reversed:
    - after: An approval asks for the payout
    - {wait: 1h, expect: {state: submitted, sent: [payout.reversal-requested]}}

  A refused payout goes back to the manager:
    - after: An approval asks for the payout
    - {hear: payout.refused, expect: {state: submitted}}
    - {as: manager, do: reject, expect: {state: rejected}}

  No one approves their own claim:
    - {as: manager, do: create, with: {purpose: Lunch, amount: 12}}
    - {as: manager, do: approve, expect: {refused: four_eyes}}
