description: An SIR epidemic in a closed population, with no one immune at the start.
states: [S, I, R]  # susceptible, infectious now (not new cases) and recovered
equations:
  - S' = -beta*S*I/N
  - I' = beta*S*I/N - gamma*I
  - R' = gamma*I
parameters:
  beta: {min: 0}  # infectious contacts per unit time
  gamma: {min: 0}  # recovery rate
  N: {min: 0}  # population; set it if it is known, or the readings must pass the peak
  I0: {min: 0}  # infectious at the start
derived:
  R0: beta/gamma
initial: {S: N - I0, I: I0, R: 0}
