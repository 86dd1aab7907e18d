# yaml-language-server: $schema=../.schemas/case-type.json
type: expense
version: 1
title: Expense claim
prefix: EXP

data:
  type: object
  additionalProperties: false
  required: [purpose, amount]
  properties:
    purpose: {type: string, minLength: 1, maxLength: 200}
    amount: {type: number, exclusiveMinimum: 0}

access:
  all: [manager]
  own: [employee]

create:
  roles: [employee, manager]
  to: submitted

states:
  submitted: {}
  paying:
    await: [payout]
    done: {to: paid}
    failed: {to: submitted}
    timeout: {after: 1h, to: submitted}
  paid: {final: true}
  rejected: {final: true}

actions:
  approve: {from: [submitted], roles: [manager], not_by: [create], gates: [employed], to: paying}
  reject: {from: [submitted], roles: [manager], to: rejected}

gates:
  employed:
    peer: staff
    get: /people/${case.createdBy}
    pass: response.employed
    else: The claimant no longer works here

steps:
  payout:
    peer: payroll
    request: payout.requested
    data: {person: "${case.createdBy}", amount: "${data.amount}"}
    done: payout.made
    failed: payout.refused
    undo: {request: payout.reversal-requested, done: payout.reversed}
