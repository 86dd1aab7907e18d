type: loan

scenarios:
  Submitted:
    - {as: applicant, do: create, with: {amount: 5000}, expect: {state: waiting_eligibility}}
  Finalized:
    - after: Submitted
    - {hear: eligibility.passed}
    - {as: officer, do: accept}
    - {as: officer, do: finalize, expect: {state: finalized}}
  The ledger's events wait for the approval, in whatever order:
    - after: Finalized
    - {hear: loan.activated, expect: {message: held}}
    - {hear: loan.registered, expect: {message: held}}
    - {as: officer, do: approve, expect: {state: active}}
  A slow payout is reported:
    - after: Finalized
    - {as: officer, do: approve}
    - {wait: 168h, expect: {state: approved, sent: [loan.payout-overdue]}}
    - {hear: loan.registered}
    - {wait: 168h, expect: {state: registered, sent: [loan.payout-overdue]}}
  Not eligible:
    - after: Submitted
    - {hear: eligibility.failed, expect: {state: declined}}
  Without an answer, an officer decides:
    - after: Submitted
    - {wait: 24h, expect: {state: manual_review}}
    - {as: officer, do: decline, expect: {state: declined}}
  Cancelled:
    - after: Submitted
    - {as: applicant, do: cancel, expect: {state: cancelled, steps: {eligibility: abandoned}}}
