description: A population that spreads and grows logistically, as cells do into a scratch.
states: [u]  # density
space: {x: [0, 1]}  # set it to the span of the readings
equations:
  - u_t = D*u_xx + r*u*(1 - u/K)
parameters:
  D: {min: 0}  # motility
  r: {min: 0}  # growth rate
  K: {min: 0}  # carrying capacity
derived:
  speed: 2*sqrt(r*D)  # of a settled front
# Initial and boundary values are inferred from the readings. Give those that you know: they narrow the error bars.
