description: A pendulum with viscous drag, at any amplitude.
states: [theta]  # angle from hanging straight down, in radians
equations:
  - theta'' = -w2*sin(theta) - c*theta'
parameters:
  w2: {min: 0}  # g/L for a point mass
  c: {min: 0}  # drag
derived:
  period: 2*pi/sqrt(w2)  # of small swings
