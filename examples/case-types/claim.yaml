# An insurance claim, in which each party sees its own part. The holder and their broker follow it but never learn of
# an investigation, the medical details are for the holder and the adviser alone, and the file records who reads it.
type: claim
version: 1
title: Insurance claim
prefix: CLM
calendar: office

data:
  type: object
  additionalProperties: false
  required: [holderId, policy, occurredOn, description, claimedCents, injury]
  properties:
    holderId: {type: string, minLength: 1, maxLength: 64, title: Policy holder}
    brokerId: {type: string, minLength: 1, maxLength: 64, title: Broker}
    policy: {type: string, minLength: 1, maxLength: 32, title: Policy number}
    occurredOn: {type: string, format: date, title: Date of the loss}
    description: {type: string, minLength: 1, maxLength: 5000, title: What happened}
    claimedCents: {type: integer, minimum: 1, title: Amount claimed in cents}
    injury: {type: boolean, title: Someone was injured}
    medical: {type: string, maxLength: 5000, title: Medical details, x-read: [medical_adviser, holder]}
    diagnosis: {type: string, readOnly: true, title: Diagnosis, x-read: [medical_adviser]}
    suspicion: {type: string, readOnly: true, x-internal: true, title: Grounds for the investigation}
    findings: {type: string, readOnly: true, title: Findings of the investigation, x-read: [siu, manager]}
    offeredCents: {type: integer, readOnly: true, x-internal: true, title: Proposed payment in cents}
    paidCents: {type: integer, default: 0, readOnly: true, title: Paid in cents}
    reason: {type: string, readOnly: true, title: Grounds of the decision}
    invoices:
      title: Invoices of repairers
      type: array
      maxItems: 1000
      items:
        type: object
        additionalProperties: false
        required: [number, cents]
        properties: {number: {type: string, minLength: 1, maxLength: 64}, cents: {type: integer, minimum: 1}}
    invoicedCents: {type: integer, default: 0, readOnly: true, title: Paid to repairers in cents}
    liableParty: {type: string, readOnly: true, x-internal: true, title: Liable party}
    recoveredCents: {type: integer, readOnly: true, x-internal: true, title: Recovered in cents}

search: [holderId, brokerId, policy, occurredOn, claimedCents]
publish: {policy: "${data.policy}"}

access:
  all: [handler, manager, siu, privacy_officer, {role: medical_adviser, when: tasked}]
  own:
    - {role: holder, where: {holderId: "${actor.id}"}}
    - {role: broker, where: {brokerId: "${actor.id}"}}
  work: [handler, manager, siu]
  assign: [manager]
  audit: [privacy_officer, manager]
audit: [reads]

documents:
  evidence:
    title: Evidence
    media: [application/pdf, image/*]
    upload: [holder, broker, handler]
    verify: [handler]
    read: [holder, broker, handler, manager, siu]
  medical_report:
    title: Medical report
    media: [application/pdf]
    upload: [holder, medical_adviser]
    read: [holder, medical_adviser]
    withdraw: [medical_adviser, privacy_officer]
  letter: {title: Decision letter, media: [application/pdf], upload: [handler], read: [holder, handler, manager]}
  investigation_report: {title: Report of the investigation, upload: [siu], read: [siu, manager]}

after_close: [notes, documents]
retain: 10 years

create:
  roles: [handler, holder, broker]
  to: assessing

states:
  assessing: {title: Being assessed}
  advising:
    title: With the medical adviser
    shown_as: assessing
    await: [medical_advice]
    done: {set: {diagnosis: "${steps.medical_advice.result.diagnosis}"}, to: assessing}
    timeout: {after: 15 business days, to: assessing}
  investigating: {title: Under investigation, shown_as: assessing}
  proposed: {title: Payment proposed, shown_as: assessing}
  paying:
    title: Being paid
    await: [payout]
    done: {set: {paidCents: "${data.paidCents + data.offeredCents}"}, to: paid}
    failed: {to: proposed}
  paying_invoices:
    title: Invoices being paid
    await: [invoice]
    done:
      set:
        invoicedCents: "${sum(steps.invoice.items.filter(each, each.status == 'done').map(each, each.result.cents))}"
      to: assessing
  paid: {title: Paid, final: true}
  recovering:
    title: Recovering from the liable party
    await: [recovery]
    done: {set: {recoveredCents: "${steps.recovery.result.recoveredCents}"}, to: recovered}
    failed: {to: paid}
  recovered: {title: Paid and recovered, final: true}
  rejected: {title: Rejected, final: true, retain: 5 years}
  withdrawn: {title: Withdrawn, final: true, retain: 6 months}

actions:
  amend:
    title: Amend the claim
    from: [assessing, advising, investigating, proposed]
    roles: [holder, broker, handler]
    input:
      properties:
        description: {type: string, minLength: 1, maxLength: 5000}
        claimedCents: {type: integer, minimum: 1}
        medical: {type: string, maxLength: 5000}
    set: ${input}
  ask_advice:
    title: Ask for medical advice
    from: [assessing]
    roles: [handler]
    require: [{that: data.injury, else: No one was injured}]
    to: advising
  refer:
    title: Refer for investigation
    from: [assessing, proposed]
    roles: [handler, manager]
    input: {required: [suspicion], properties: {suspicion: {type: string, minLength: 1, maxLength: 5000}}}
    set: ${input}
    assign: {team: siu, to: least_busy}
    to: investigating
  conclude:
    title: End the investigation
    from: [investigating]
    roles: [siu]
    input: {required: [findings], properties: {findings: {type: string, minLength: 1, maxLength: 5000}}}
    set: ${input}
    assign: null
    to: assessing
  propose:
    title: Propose a payment
    from: [assessing, paid]
    roles: [handler]
    input: {required: [cents], properties: {cents: {type: integer, minimum: 1}}}
    require:
      - {that: data.paidCents + input.cents <= data.claimedCents, else: That is more than is claimed}
    set: {offeredCents: "${input.cents}"}
    to: proposed
  approve:
    title: Approve the payment
    from: [proposed]
    roles: [manager, handler]
    not_by: [{latest: propose}]
    to: paying
  pay_invoices:
    title: Pay the invoices
    from: [assessing]
    roles: [manager]
    require: [{that: has(data.invoices), else: There are no invoices}]
    to: paying_invoices
  recover:
    title: Recover from the liable party
    from: [paid]
    roles: [handler]
    input: {required: [liableParty], properties: {liableParty: {type: string, minLength: 1, maxLength: 200}}}
    set: ${input}
    to: recovering
  waive: {title: Waive the recovery, from: [recovering], roles: [manager], to: paid}
  reject:
    title: Reject
    from: [assessing]
    roles: [handler, manager]
    input: {required: [reason], properties: {reason: {type: string, minLength: 1, maxLength: 5000}}}
    set: ${input}
    to: rejected
  withdraw:
    title: Withdraw the claim
    from: [assessing, advising, investigating, proposed]
    roles: [holder, manager]
    to: withdrawn

steps:
  medical_advice:
    title: Medical advice
    task:
      roles: [medical_adviser]
      due: 10 business days
      overdue: {emit: {claim.advice-overdue: {}}}
      not_by: [create]
      input:
        required: [covered, diagnosis]
        properties:
          covered: {type: boolean, title: The injury is covered}
          diagnosis: {type: string, minLength: 1, maxLength: 5000}
          remarks: {type: string, maxLength: 5000, x-read: [medical_adviser]}
  payout:
    title: Payment
    peer: payments
    request: claim-payment.requested
    data: {policy: "${data.policy}", cents: "${data.offeredCents}"}
    done: claim-payment.made
    failed: claim-payment.refused
    give_up: 48h
  # Each invoice is paid by itself. A second run pays only those that are not paid yet.
  invoice:
    title: Payment of an invoice
    each: ${data.invoices}
    key: ${item.number}
    failures: allowed
    peer: payments
    request: invoice-payment.requested
    data: {invoice: "${item.number}", cents: "${item.cents}"}
    done: invoice-payment.made
    failed: invoice-payment.refused
    give_up: 48h
  recovery:
    title: Recovery
    case: recovery
    data: {debtor: "${data.liableParty}", cents: "${data.paidCents + data.invoicedCents}"}
    failed: [written_off]
    undo: {action: withdraw}

deadlines:
  decision:
    title: Term for the decision
    within: 30 business days
    runs_in: [assessing, advising, investigating, proposed, paying_invoices]
    warn: 5 business days
