type: enforcement
gates:
  jurisdiction: {allowed: true}
  no_hold: {active: false}

scenarios:
  Proposed:
    - {as: officer, do: create, with: {subjectId: s-1, region: north, measure: fine}}
    - {as: officer, do: approve, expect: {refused: four_eyes}}
  Approved, and told to the regulator:
    - after: Proposed
    - {as: manager, do: approve, expect: {state: approved, sent: [POST /actions: {measure: fine}]}}
    - {answer: regulator_feed, status: 503, expect: {steps: {regulator_feed: pending}}}
    - {wait: 1s, expect: {sent: [POST /actions]}}
    - {answer: regulator_feed, expect: {steps: {regulator_feed: done}}}
  A regulator that stays silent needs attention:
    - after: Proposed
    - {as: manager, do: approve}
    - {wait: 24h, expect: {steps: {regulator_feed: stuck}, needs_attention: true}}
  A hold blocks it, even while the other gate is down:
    - after: Proposed
    - gates: {no_hold: {active: true}, jurisdiction: unavailable}
    - {as: manager, do: approve, expect: {refused: hold order, state: proposed}}
  Without the registry, a person looks at it:
    - after: Proposed
    - gates: {no_hold: unavailable}
    - {as: manager, do: approve, expect: {state: manual_review, not_sent: [POST /actions]}}
    - {as: manager, do: drop, expect: {state: dropped}}
