description: A tracer carried along a column or stream, and spreading as it goes.
states: [c]  # concentration
space: {x: [0, 1]}  # set it to the span of the sensors
equations:
  - c_t = D*c_xx - v*c_x
parameters:
  v: {}  # velocity toward larger x
  D: {min: 0}  # dispersion coefficient
derived:
  dispersivity: D/abs(v)
# Initial and boundary values are inferred from the readings. Give those that you know: they narrow the error bars.
