# An objection to a building permit. A neighbour needs only the permit's number, and gets no sight of it.
type: objection
version: 1
title: Objection to a building permit
prefix: OBJ
calendar: statutory

data:
  type: object
  additionalProperties: false
  required: [grounds]
  properties:
    grounds: {type: string, minLength: 1, maxLength: 5000, title: Grounds}
    reason: {type: string, readOnly: true, title: Grounds of the ruling}

links:
  permit: {title: Permit, type: building, back: objections, required: true, visible: false}

publish:
  permit: "${size(links.permit) > 0 ? links.permit[0].number : null}"

access:
  all: [officer, manager, appeal_board]
  own: [neighbour]
  work: [officer, manager]
  assign: [manager]

retain: 10 years

create:
  roles: [neighbour, officer]
  to: received

states:
  received: {title: Received}
  upheld: {title: Upheld, final: true}
  dismissed: {title: Dismissed, final: true}
  moot: {title: The application was withdrawn, final: true}
  withdrawn: {title: Withdrawn, final: true}

actions:
  uphold:
    title: Uphold
    from: [received]
    roles: [appeal_board]
    input: &ruling {required: [reason], properties: {reason: {type: string, minLength: 1, maxLength: 5000}}}
    set: ${input}
    to: upheld
  dismiss: {title: Dismiss, from: [received], roles: [appeal_board], input: *ruling, set: "${input}", to: dismissed}
  withdraw: {title: Withdraw, from: [received], roles: [neighbour], to: withdrawn}

events:
  case.building.state.withdrawn: {link: permit, from: [received], to: moot, late: ignore}

deadlines:
  ruling: {title: Term for the ruling, within: 12 weeks, runs_in: [received], warn: 2 weeks}
