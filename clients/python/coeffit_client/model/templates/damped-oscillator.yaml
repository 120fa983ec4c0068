description: A mass on a spring with viscous damping, ringing down freely.
states: [u]  # displacement from rest
equations:
  - m*u'' + c*u' + k*u = 0
constants:
  m: 1  # mass; left at 1, c and k are per unit mass
parameters:
  c: {min: 0}  # damping
  k: {min: 0}  # stiffness
derived:
  omega0: sqrt(k/m)  # undamped angular frequency
  zeta: c/(2*sqrt(k*m))  # damping ratio
