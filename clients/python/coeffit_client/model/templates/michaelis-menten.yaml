description: An enzyme using up its substrate, fitted to one progress curve or several.
states: [S]  # substrate concentration
equations:
  - S' = -Vmax*S/(Km + S)
parameters:
  Vmax: {min: 0}  # rate at saturation
  Km: {min: 0}  # concentration at half that rate; S must pass through it
derived:
  efficiency: Vmax/Km
