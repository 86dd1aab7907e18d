# The stories that `casework demo` tells.
- title: A loan application. The eligibility service and the ledger are peers on the broker.
  type: loan
  scenes:
    - {who: applicant-1, role: applicant, input: {amount: 12000}, until: preaccepted}
    - {who: officer-1, role: officer, action: approve, refused: invalid_transition}
    - {who: officer-1, role: officer, action: accept}
    - {who: officer-1, role: officer, action: finalize}
    - {who: officer-1, role: officer, action: approve, until: active}

- title: A permit.
  type: permit
  scenes:
    - {who: applicant-1, role: applicant, input: {applicantId: applicant-1}, until: under_review}
    - {who: applicant-1, role: applicant, action: approve, refused: forbidden}
    - {who: officer-1, role: officer, action: approve}
