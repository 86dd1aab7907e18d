# A type whose one action asks a peer that hangs.
type: gated
version: 1
access: {all: [officer]}
create: {roles: [officer], to: open}
states: {open: {}, approved: {final: true}}
actions:
  approve: {from: [open], roles: [officer], gates: [no_hold], budget: 800ms, to: approved}
gates:
  no_hold: {peer: silent, get: /holds, pass: "!response.active", else: There is a hold}
