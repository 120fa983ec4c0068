description: Newton's law of cooling or warming toward the surroundings.
states: [T]  # temperature
equations:
  - T' = -k*(T - Ta)
parameters:
  k: {min: 0}  # rate
  Ta: {}  # temperature of the surroundings
derived:
  tau: 1/k  # time constant
