description: The viscous Burgers equation, whose waves steepen into fronts.
states: [u]  # velocity
space: {x: [-1, 1]}  # set it to the span of the readings
equations:
  - u_t + u*u_x = nu*u_xx
parameters:
  nu: {min: 0}  # viscosity
# Initial and boundary values are inferred from the readings. Give those that you know: they narrow the error bars.
