type: objection

scenarios:
  A neighbour objects:
    - {as: neighbour, do: create, with: {grounds: It takes our light}, expect: {refused: is required}}
    - as: neighbour
      do: create
      with: {grounds: It takes our light}
      links: {permit: [BLD-7]}
      expect: {links: {permit: [BLD-7]}, sent: [{case.objection.state.received: {case: {permit: BLD-7}}}]}
  An officer mends a wrong number:
    - after: A neighbour objects
    - {as: neighbour, do: link, links: {permit: [BLD-8]}, expect: {refused: forbidden}}
    - {as: officer, do: link, links: {permit: [BLD-8]}, expect: {links: {permit: [BLD-8]}}}
    - {as: officer, do: unlink, links: {permit: [BLD-8]}, expect: {refused: is required}}
  Upheld:
    - after: A neighbour objects
    - {as: appeal_board, do: uphold, with: {reason: It is too high}, expect: {state: upheld}}
  Dismissed:
    - after: A neighbour objects
    - {as: appeal_board, do: dismiss, with: {reason: It is within the plan}, expect: {state: dismissed}}
    - {hear: case.building.state.withdrawn, expect: {state: dismissed, message: late}}
  The neighbour withdraws:
    - after: A neighbour objects
    - {as: neighbour, do: withdraw, expect: {state: withdrawn}}
  The application is withdrawn:
    - after: A neighbour objects
    - {hear: case.building.state.withdrawn, expect: {state: moot}}
