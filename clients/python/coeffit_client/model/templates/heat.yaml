description: Heat conduction or diffusion along a rod, with one diffusivity.
states: [u]  # temperature or concentration
space: {x: [0, 1]}  # set it to the span of the sensors
equations:
  - u_t = D*u_xx
parameters:
  D: {min: 0}  # diffusivity
# Initial and boundary values are inferred from the readings. Give those that you know: they narrow the error bars.
