# Getting back from a liable party what a claim has paid out. A claim opens one as its child.
type: recovery
version: 1
title: Recovery
prefix: REC
calendar: office

data:
  type: object
  additionalProperties: false
  required: [debtor, cents]
  properties:
    debtor: {type: string, minLength: 1, maxLength: 200, title: Liable party}
    cents: {type: integer, minimum: 1, title: Amount claimed in cents}
    recoveredCents: {type: integer, default: 0, readOnly: true, title: Recovered in cents}

publish: {recoveredCents: "${data.recoveredCents}"}

access:
  all: [handler, manager]
  work: [handler, manager]
  assign: [manager]

retain: 10 years

create: {roles: [manager], to: demanding}

states:
  demanding: {title: Payment demanded}
  recovered: {title: Recovered, final: true}
  written_off: {title: Written off, final: true}
  withdrawn: {title: Withdrawn, final: true}

actions:
  receive:
    title: Record a payment
    from: [demanding]
    roles: [handler]
    input: {required: [cents], properties: {cents: {type: integer, minimum: 1}}}
    then:
      - {if: data.recoveredCents + input.cents >= data.cents, set: &received {recoveredCents: "${data.recoveredCents + input.cents}"}, to: recovered}
      - {set: *received}
  write_off: {title: Write off, from: [demanding], roles: [manager], to: written_off}
  withdraw: {title: Withdraw, from: [demanding], roles: [manager], to: withdrawn}
