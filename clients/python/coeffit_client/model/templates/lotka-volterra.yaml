description: Predator and prey cycles. Both populations must be observed.
states: [prey, predator]
equations:
  - prey' = (alpha - beta*predator)*prey
  - predator' = (delta*prey - gamma)*predator
parameters:
  alpha: {min: 0}  # growth rate of the prey
  beta: {min: 0}  # prey lost, per predator
  gamma: {min: 0}  # death rate of the predators
  delta: {min: 0}  # predators gained, per prey
