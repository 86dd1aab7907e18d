type: permit

scenarios:
  Submitted:
    - as: applicant
      do: create
      with: {applicantId: a-1}
      expect:
        sent: [case.permit.state.waiting_eligibility: {case: {applicantId: a-1}}]
  Eligible, then approved:
    - after: Submitted
    - {as: officer, do: approve, expect: {refused: invalid_transition}}
    - {hear: eligibility.passed, expect: {state: under_review}}
    - {as: officer, do: approve, expect: {state: approved}}
  Not eligible:
    - after: Submitted
    - {hear: eligibility.failed, expect: {state: rejected}}
  A late answer does not overrule the officer:
    - after: Submitted
    - {wait: 24h, expect: {state: under_review}}
    - {hear: eligibility.failed, expect: {message: late, state: under_review}}
