type: licence
actors:
  ann: [applicant]
  olga: [officer]
  max: [manager]
gates:
  registered: {registered: true}
  no_hold: {active: false}

scenarios:
  Submitted:
    - as: ann
      do: create
      with: {applicantId: ann, activity: Bakery, floorArea: 1200}
      expect: {state: waiting_eligibility, data: {feeCents: 125000}}
  Under review:
    - after: Submitted
    - {hear: risk.calculated, with: {score: 12}}
    - {hear: eligibility.passed, expect: {state: under_review}}
  Approved by a second person:
    - after: Under review
    - {as: olga, do: recommend, expect: {refused: verified identity document}}
    - {as: ann, upload: identity}
    - {as: olga, verify: identity}
    - {as: olga, do: recommend}
    - {as: olga, do: approve, expect: {refused: four_eyes}}
    - as: max
      do: approve
      expect: {state: payment_pending, sent: [payment.requested: {amountCents: 125000}]}
  Paid:
    - after: Approved by a second person
    - {hear: payment.authorized, expect: {state: activating}}
  Active:
    - after: Paid
    - {hear: registration.completed, expect: {state: active}}

  A failed registration releases the payment:
    - after: Paid
    - {hear: registration.failed, expect: {state: approval_requires_review, sent: [payment.release-requested]}}
    - {as: max, do: retry_payment, expect: {not_sent: [payment.requested]}}
    - {hear: payment.released, expect: {sent: [payment.requested]}}
  A silent ledger has both undone, latest first:
    - after: Paid
    - {wait: 1h, expect: {sent: [registration.revoke-requested], not_sent: [payment.release-requested]}}
    - {hear: registration.revoked, expect: {sent: [payment.release-requested]}}
  A payment that crosses the withdrawal is released again:
    - after: Approved by a second person
    - {as: ann, do: withdraw, expect: {state: withdrawn, sent: [payment.release-requested]}}
    - {hear: payment.released}
    - {hear: payment.authorized, expect: {message: late, sent: [payment.release-requested]}}
  A failed payment, a rejection and a reopening:
    - after: Approved by a second person
    - {hear: payment.failed, expect: {state: approval_requires_review}}
    - {as: max, do: reject, with: {reason: Not paid}, expect: {state: rejected}}
    - {as: max, do: reopen, expect: {state: manual_review, data: {reason: null}}}
  A silent payment is released:
    - after: Approved by a second person
    - {wait: 1h, expect: {state: approval_requires_review, steps: {payment: undoing}}}

  A high risk goes to a manager:
    - after: Submitted
    - {hear: eligibility.passed}
    - {hear: risk.calculated, with: {score: 90}, expect: {state: manual_review}}
    - {as: max, do: clear, expect: {state: under_review}}
  Not eligible:
    - after: Submitted
    - {hear: eligibility.failed, with: {reason: Bankrupt}, expect: {state: rejected, data: {reason: Bankrupt}}}
  The first round's answer does not decide the second:
    - after: Submitted
    - {wait: 10m, expect: {state: manual_review}}
    - {as: olga, do: recheck}
    - {hear: eligibility.failed, round: 1, expect: {message: late, state: waiting_eligibility}}

  A question stops the clock:
    - after: Under review
    - as: olga
      do: request_information
      with: {question: Which floor?}
      expect: {deadlines: {decision: {status: paused}}}
    - {wait: 5 business days, expect: {sent: [licence.reminder-due]}}
  The answer starts it again, and it can be extended once:
    - after: A question stops the clock
    - {as: ann, do: provide_information, with: {details: Ground}, expect: {deadlines: {decision: {status: running}}}}
    - {as: max, do: extend, with: {days: 10}}
    - {as: max, do: extend, with: {days: 10}, expect: {refused: only once}}
  No answer is a rejection:
    - after: A question stops the clock
    - {wait: 15 business days, expect: {state: rejected}}
  Small premises need no identity document:
    - {as: olga, do: create, with: {applicantId: ada, activity: kiosk, floorArea: 12}}
    - {hear: eligibility.passed}
    - {hear: risk.calculated, with: {score: 5}}
    - {as: olga, do: recommend, expect: {state: recommended}}
  Asked, and told of a refusal by letter:
    - {as: ann, do: create, with: {applicantId: ann, activity: Bakery, floorArea: 80, email: ann@example.org}}
    - {hear: risk.calculated, with: {score: 12}}
    - {hear: eligibility.passed}
    - as: olga
      do: request_information
      with: {question: "Is there an oven?"}
      expect: {told: an oven, sent: [MAIL: {to: [ann@example.org]}]}
    - {answer: send_question}
    - {as: ann, do: note, with: {text: A wood-fired one.}, expect: {seen_by: {olga: {awaitsReply: true}}}}
    - {as: ann, do: provide_information, with: {details: A wood-fired oven}}
    - {as: olga, do: reject, with: {reason: Smoke}, expect: {sent: [POST /decision: {granted: false}], not_sent: [MAIL]}}
    - {answer: letter, expect: {sent: [MAIL]}}
