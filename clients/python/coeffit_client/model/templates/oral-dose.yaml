description: One compartment with first-order absorption, after a single dose at time 0.
states: [G, C]  # amount in the gut; concentration in plasma
equations:
  - G' = -ka*G
  - C' = ka*G/V - ke*C
# Swapping ka and ke gives the same curve, so absorption is taken to be the faster.
# For a slow-release form, write `ka: ke/(1 + lead)` here.
define:
  ka: ke*(1 + lead)
constants:
  dose: 1  # left at 1, V and clearance are per unit dose
parameters:
  ke: {min: 0}  # elimination rate
  lead: {min: 0}  # ka/ke - 1
  V: {min: 0}  # apparent volume, V/F
derived:
  ka: ka  # absorption rate
  clearance: ke*V
  half_life: log(2)/ke
time: {start: 0}
initial: {G: dose, C: 0}
observe: {C: C}
