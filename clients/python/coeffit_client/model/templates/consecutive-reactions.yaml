description: First-order reactions A → B → C, starting from A alone.
states: [A, B, C]  # concentrations; without readings of A, k1 and k2 may swap
equations:
  - A' = -k1*A
  - B' = k1*A - k2*B
  - C' = k2*B
parameters:
  k1: {min: 0}
  k2: {min: 0}
initial: {B: 0, C: 0}  # the start of A is estimated
