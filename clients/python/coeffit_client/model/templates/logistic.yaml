description: Logistic growth of a population up to a carrying capacity.
states: [N]  # population, biomass or optical density
equations:
  - N' = r*N*(1 - N/K)
parameters:
  r: {min: 0}  # growth rate
  K: {min: 0}  # carrying capacity; the readings must come near it
derived:
  doubling_time: log(2)/r
