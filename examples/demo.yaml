# The stories that `casework demo` tells.
- title: A loan application. The eligibility service and the ledger are peers on the broker.
  type: loan
  scenes:
    - {who: applicant-1, role: applicant, input: {amount: 12000}, until: preaccepted}
    - {who: officer-1, role: officer, action: approve, refused: invalid_transition}
    - {who: officer-1, role: officer, action: accept}
    - {who: officer-1, role: officer, action: finalize}
    - {who: officer-1, role: officer, action: approve, until: active}

- title: A licence, decided by two people, paid for and registered.
  type: licence
  scenes:
    - &apply {who: applicant-1, role: applicant, input: {applicantId: applicant-1, activity: bakery, floorArea: 80}, until: under_review}
    - &recommend {who: officer-1, role: officer, action: recommend}
    - {who: officer-1, role: officer, action: approve, refused: four_eyes}
    - {who: officer-2, role: officer, action: approve, until: active}

- title: A licence with a question to the applicant, and a decision letter by mail.
  type: licence
  scenes:
    - {who: applicant-2, role: applicant, input: {applicantId: applicant-2, activity: café, floorArea: 60, email: cafe@example.org}, until: under_review}
    - {who: officer-1, role: officer, action: request_information, input: {question: "Will there be a terrace?"}, mail: true}
    - {who: applicant-2, role: applicant, note: "Does a bench count as one?"}
    - {who: applicant-2, role: applicant, action: provide_information, input: {details: "Only a bench."}}
    - *recommend
    - {who: officer-2, role: officer, action: approve, until: active, mail: true}

- title: A licence that a gate refuses, because the register has a hold on the applicant.
  type: licence
  scenes:
    - *apply
    - *recommend
    - {who: officer-2, role: officer, action: approve, refusing: [registry], refused: gate_refused}

- title: A licence whose registration fails after payment, so that the payment is released.
  type: licence
  scenes:
    - *apply
    - *recommend
    - {who: officer-2, role: officer, action: approve, refusing: [ledger], until: approval_requires_review}

- title: A permit.
  type: permit
  scenes:
    - {who: applicant-1, role: applicant, input: {applicantId: applicant-1}, until: under_review}
    - {who: applicant-1, role: applicant, action: approve, refused: forbidden}
    - {who: officer-1, role: officer, action: approve}
