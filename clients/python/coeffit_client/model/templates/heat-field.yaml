description: Heat conduction or diffusion along a rod, with a diffusivity D(x) that varies along it.
states: [u]  # temperature or concentration
space: {x: [0, 1]}  # set it to the span of the sensors
equations:
  - u_t = diff(D*u_x, x)
fields:
  D: {of: [x], min: 0}  # diffusivity; only a profile that changes in time can fix its scale
# Initial and boundary values are inferred from the readings. Give those that you know: they narrow the error bars.
