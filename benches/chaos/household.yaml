# Cases that belong together. A household pays some lines, opens a child case for each, and links to a neighbour.
type: household
version: 1
prefix: HH
data:
  type: object
  properties: {lines: {type: array}, street: {type: integer}, counted: {type: integer, default: 0}}
search: [street]
access: {all: [officer, manager], work: [officer, manager]}
links:
  neighbour: {type: household, back: neighbour_of}
create:
  roles: [officer]
  then:
    - {if: has(data.lines), to: working}
    - {to: child}
states:
  working: {await: [pay, member], done: {to: closed}}
  child: {timeout: {after: 1s, to: closed}}
  closed: {final: true}
  cancelled: {final: true}
actions:
  cancel: {from: all, roles: [manager], undo: [pay, member], to: cancelled}
events:
  street.counted: {peer: ledger, match: {street: "${event.data.street}"}, from: all, set: {counted: "${data.counted + 1}"}}
steps:
  pay:
    each: ${data.lines}
    key: ${item}
    failures: allowed
    peer: payments
    request: payment.requested
    done: payment.authorized
    failed: payment.failed
    resend: 1s
    undo: {request: payment.release-requested, done: payment.released}
  member: {each: "${data.lines}", key: "${item}", failures: allowed, case: household, undo: {action: cancel}}
