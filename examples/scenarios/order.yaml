type: order

scenarios:
  Received:
    - hear: ORDERING_ORDER_RECEIVED
      with: &order {DomainId: o-1, CustomerId: c-1, ProductId: p-1, ProductQuantity: 2}
      expect: {state: verifying, data: {quantity: 2}}
  Changed, verified and produced:
    - after: Received
    - {hear: ORDERING_ORDER_CHANGED, with: {DomainId: o-1, ProductQuantity: 3}, expect: {data: {quantity: 3}}}
    - {hear: production.finished, with: {orderId: o-1}, expect: {message: held}}
    - {hear: verification.passed, with: {orderId: o-1}, expect: {state: completed}}
  Refused:
    - after: Received
    - hear: verification.failed
      with: {orderId: o-1, reason: No credit}
      expect: {state: refused, data: {problem: No credit}}
  A cancellation that overtakes its order cancels it:
    - {hear: ORDERING_ORDER_CANCELLED, with: {DomainId: o-1}, expect: {message: held}}
    - {hear: ORDERING_ORDER_RECEIVED, with: *order, expect: {state: cancelled}}
