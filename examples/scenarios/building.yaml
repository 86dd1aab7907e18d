type: building
start: 2027-01-11T10:00

scenarios:
  The term runs from the date of receipt:
    - as: applicant
      do: create
      with: {applicantId: applicant, address: Kade 1, works: extension, receivedOn: "2027-01-04"}
      expect: {deadlines: {term: {dueAt: "2027-03-01T22:59:59.999999Z"}}}
  Three departments advise:
    - after: The term runs from the date of receipt
    - {as: officer, do: consult}
    - {as: planner, do: planning, with: {favourable: true}}
    - {as: heritage_officer, do: heritage, with: {favourable: false}, expect: {state: advising}}
    - as: fire_officer
      do: fire_safety
      with: {favourable: true}
      expect: {state: deciding, data: {objections: [heritage]}}
  Refused:
    - after: Three departments advise
    - {as: officer, do: decide, with: {decision: refused, reason: Listed}, expect: {deadlines: {term: {status: met}}}}
  An appeal overturns it:
    - after: Refused
    - {as: applicant, do: appeal, with: {grounds: Not listed}}
    - as: appeal_board
      do: rule
      with: {decision: granted, reason: Upheld}
      expect: {state: irrevocable, data: {decision: granted}}
  Without an appeal it stands:
    - after: Refused
    - {wait: 6 weeks, expect: {state: irrevocable}}
  Slow advice does not hold up the decision:
    - after: The term runs from the date of receipt
    - {as: officer, do: consult}
    - {wait: 15 business days, expect: {state: deciding}}
    - {as: manager, do: extend, expect: {deadlines: {term: {dueAt: "2027-04-12T21:59:59.999999Z"}}}}
  Suspended:
    - after: The term runs from the date of receipt
    - {as: officer, do: suspend, with: {missing: Drawings}}
    - {wait: 2 weeks, expect: {sent: [building.reminder-due]}}
  The suspension is added to the term:
    - after: Suspended
    - as: applicant
      do: resume
      expect: {state: intake, deadlines: {term: {dueAt: "2027-03-15T22:59:59.999999Z"}}}
    - {as: applicant, do: withdraw, expect: {state: withdrawn}}
  An incomplete file lapses:
    - after: Suspended
    - {wait: 4 weeks, expect: {state: lapsed}}
  An objection that is upheld sends it back:
    - after: Three departments advise
    - {linked_from: objections, expect: {links: {objections: [OBJ-1]}}}
    - {as: officer, do: decide, with: {decision: granted, reason: Within the plan}}
    - {hear: case.objection.state.upheld, expect: {state: deciding}}
  The applicant dies while the departments advise:
    - after: The term runs from the date of receipt
    - {as: officer, do: consult}
    - {as: planner, do: planning, with: {favourable: true}}
    - {hear: person.died, with: {id: someone-else}, expect: {message: ignored}}
    - {hear: person.died, with: {id: applicant}, expect: {state: awaiting_heirs, deadlines: {term: {status: paused}}}}
    - {as: officer, do: continue, expect: {state: advising, steps: {planning: done, heritage: pending}}}
