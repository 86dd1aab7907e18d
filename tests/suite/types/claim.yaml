# Uses what the examples leave out.
type: claim
version: 1
prefix: CLM

data:
  type: object
  additionalProperties: false
  required: [amount, fee]
  properties:
    amount: {type: number, minimum: 0}
    holder: {type: string, default: unknown}
    email: {type: string, format: email}
    details: {}
    fee: {type: number, readOnly: true}
    score: {type: integer, readOnly: true, x-internal: true}
    contact:
      type: object
      properties:
        name: {type: string}
        flag: {type: string, x-internal: true}

publish: {amount: "${data.amount}"}

access:
  all: [officer, manager]
  own: [applicant]

create:
  roles: [applicant, officer]
  set: {fee: "${round(data.amount * 0.021, 2)}"}
  to: open

states:
  open: {}
  checking:
    await: [fraud, cover]
    done:
      - {if: steps.fraud.result.score > 50, set: {score: "${steps.fraud.result.score}"}, to: manual}
      - {set: {score: "${steps.fraud.result.score}"}, to: checked}
    failed: {to: manual}
    timeout: {after: 1h, to: manual}
  checked: {}
  manual: {}
  paused:
    timeout: {after: 300ms, emit: {claim.resumed: {}}, to: previous}
  approved: {}
  paid: {final: true}
  withdrawn: {final: true}

actions:
  check: {from: [open, manual], roles: [officer], to: checking}
  pause: {from: [open, manual], roles: [officer], to: paused}
  amend:
    from: [open]
    roles: [applicant, officer]
    input:
      properties: {amount: {type: number}, details: {}}
    require:
      - {that: "!has(input.amount) || input.amount <= 10000", else: The amount is too high}
    set: ${input}
  raise: {from: any, roles: [officer], set: {amount: "${data.amount + 1}"}}
  divide: {from: any, roles: [officer], set: {amount: "${100 / data.amount}"}}
  approve:
    title: Approve
    from: [open, checked, manual]
    roles: [officer, manager]
    not_by: [create]
    gates: [no_hold, authority]
    budget: 10s
    emit: {claim.approved: {by: "${actor.id}", limit: "${gates.authority.limit}"}}
    to: approved
  hurry:
    from: [open]
    roles: [officer]
    gates: [no_hold, advice]
    budget: 10s
    unavailable: {to: manual}
    to: approved
  settle: {from: [open], roles: [officer], to: approved}
  withdraw: {from: any, roles: [applicant, officer], to: withdrawn}
  reopen: {from: [withdrawn], roles: [manager], to: open}

gates:
  no_hold:
    peer: registry
    get: /holds/${data.holder}
    pass: "!response.active"
    else: A hold blocks approval
    refuse_on: [404]
  authority:
    peer: registry
    post: /authority
    body: {officer: "${actor.id}"}
    pass: response.limit >= data.amount
    else: The amount is beyond your authority
  advice: {peer: adviser, get: /advice, pass: response.ok, else: Advised against, optional: true}

steps:
  fraud: {peer: risk, done: fraud.scored, error: fraud.error}
  cover: {peer: eligibility, if: data.amount > 0, done: cover.confirmed, failed: cover.denied}

events:
  claim.paid:
    peer: ledger
    from: [approved]
    schema: {type: object, properties: {cents: {type: integer}}}
    to: paid
  claim.corrected: {peer: ledger, from: any, late: ignore, set: {amount: "${event.data.amount}"}}

lookups:
  holder: {peer: adviser, get: "/holders/${data.holder}", cache: 1h}
  news: {peer: adviser, get: /news}
