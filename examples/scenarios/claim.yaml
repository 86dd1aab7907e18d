type: claim

actors:
  hanna: [handler]
  henk: [handler]
  sam: [siu]
  maria: [medical_adviser]

scenarios:
  Only the holder sees the medical details:
    - as: holder
      do: create
      with:
        holderId: holder
        brokerId: broker
        policy: P-1
        occurredOn: "2027-01-02"
        description: A fall
        claimedCents: 90000
        injury: true
        medical: A broken wrist
      expect:
        seen_by:
          holder: {data: {medical: A broken wrist}}
          broker: {data: {description: A fall, medical: null}}
          hanna: {data: {medical: null}}
          medical_adviser: null
    - {as: hanna, do: amend, with: {medical: A sprain}, expect: {refused: invalid_input}}
    - {as: holder, do: amend, with: {medical: Two broken wrists}, expect: {seen_by: {holder: {version: 2}, broker: {version: 1}}}}
  A handler takes a claim by telephone:
    - as: hanna
      do: create
      with: {holderId: holder, policy: P-2, occurredOn: "2027-01-03", description: A burn, claimedCents: 80000, injury: true}
      expect: {seen_by: {holder: {state: assessing, createdBy: null}, broker: null}}
    - {as: broker, do: amend, with: {description: A scald}, expect: {refused: not_found}}
  The adviser sees the case from the moment of being asked:
    - after: Only the holder sees the medical details
    - {as: hanna, do: ask_advice, expect: {seen_by: {medical_adviser: {data: {medical: Two broken wrists}}}}}
    - as: medical_adviser
      do: medical_advice
      with: {covered: true, diagnosis: Fractures}
      expect:
        state: assessing
        seen_by:
          medical_adviser: {data: {diagnosis: Fractures}}
          hanna: {steps: {medical_advice: {result: {covered: true, diagnosis: null}}}}
  Slow advice does not hold up the claim:
    - after: Only the holder sees the medical details
    - {as: hanna, do: ask_advice}
    - {as: maria, do: claim, task: medical_advice, expect: {seen_by: {medical_adviser: null}}}
    - {wait: 10 business days, expect: {state: advising, sent: [claim.advice-overdue]}}
    - {wait: 5 business days, expect: {state: assessing, seen_by: {maria: null}}}
  The holder does not notice an investigation:
    - after: Only the holder sees the medical details
    - as: hanna
      do: refer
      with: {suspicion: The third fall this year}
      expect: {state: investigating, team: siu, assignee: sam, seen_by: {holder: {state: assessing, version: 2, data: {suspicion: null}}}}
    - {as: sam, do: conclude, with: {findings: Nothing}, expect: {seen_by: {hanna: {data: {findings: null}}}}}
    - {as: hanna, do: reject, with: {reason: Not covered}, expect: {seen_by: {holder: {state: rejected, version: 3}}}}
  A payment takes two handlers:
    - after: Only the holder sees the medical details
    - {as: hanna, do: propose, with: {cents: 50000}}
    - {as: hanna, do: approve, expect: {refused: four_eyes}}
    - {as: henk, do: approve, expect: {sent: [{claim-payment.requested: {cents: 50000}}]}}
  Paid:
    - after: A payment takes two handlers
    - {hear: claim-payment.made, expect: {state: paid, data: {paidCents: 50000}}}
  The handlers swap roles for a second payment:
    - after: Paid
    - {as: henk, do: propose, with: {cents: 40000}}
    - {as: henk, do: approve, expect: {refused: four_eyes}}
    - {as: hanna, do: approve}
    - {hear: claim-payment.made, expect: {state: paid, data: {paidCents: 90000}}}
  A refused payment is proposed again:
    - after: A payment takes two handlers
    - {hear: claim-payment.refused, with: {reason: The account is closed}, expect: {state: proposed}}
  A payment without an answer needs an operator:
    - after: A payment takes two handlers
    - {wait: 48h, expect: {state: proposed, steps: {payout: stuck}, needs_attention: true}}
  A misfiled document is withdrawn:
    - after: Only the holder sees the medical details
    - {as: holder, upload: evidence}
    - {as: holder, withdraw: evidence}
    - {as: holder, upload: evidence}
    - {as: hanna, verify: evidence}
    - {as: holder, withdraw: evidence, expect: {refused: can no longer be withdrawn}}
    - {as: manager, withdraw: evidence}
  A withdrawn claim is kept for half a year:
    - after: Only the holder sees the medical details
    - {as: holder, do: withdraw, expect: {state: withdrawn}}
    - {wait: 6 months, expect: {sent: [case.claim.erased]}}
  Each invoice is paid by itself:
    - as: holder
      do: create
      with:
        holderId: holder
        policy: P-3
        occurredOn: "2027-01-03"
        description: A collision
        claimedCents: 70000
        injury: false
        invoices: [{number: A-1, cents: 30000}, {number: A-2, cents: 40000}]
    - {as: manager, do: pay_invoices, expect: {sent: [{invoice-payment.requested: {invoice: A-2, cents: 40000}}]}}
    - {hear: invoice-payment.refused, item: A-1, expect: {state: paying_invoices}}
    - hear: invoice-payment.made
      item: A-2
      with: {cents: 40000}
      expect: {state: assessing, data: {invoicedCents: 40000}, items: {invoice: {A-1: failed, A-2: done}}}
    - {as: manager, do: pay_invoices, expect: {items: {invoice: {A-1: pending, A-2: done}}}}
    - {hear: invoice-payment.made, with: {cents: 30000}, expect: {data: {invoicedCents: 70000}}}
  A recovery is a case of its own:
    - after: Paid
    - as: hanna
      do: recover
      with: {liableParty: The shop}
      expect: {sent: [{OPEN recovery: {debtor: The shop, cents: 50000}}], links: {recovery: [REC-1]}}
  Recovered:
    - after: A recovery is a case of its own
    - {answer: recovery, with: {state: recovered, recoveredCents: 50000}, expect: {state: recovered, data: {recoveredCents: 50000}}}
  Written off:
    - after: A recovery is a case of its own
    - {answer: recovery, with: {state: written_off}, expect: {state: paid, steps: {recovery: failed}}}
  Waived:
    - after: A recovery is a case of its own
    - {as: manager, do: waive, expect: {sent: [DO withdraw]}}
    - {answer: recovery, expect: {steps: {recovery: undone}}}
