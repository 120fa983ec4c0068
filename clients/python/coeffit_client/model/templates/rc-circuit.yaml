description: A capacitor charging or discharging through a resistor.
states: [V]  # voltage across the capacitor
equations:
  - tau*V' = Vs - V
parameters:
  tau: {min: 0}  # R*C; a voltage alone cannot tell R from C
  Vs: {}  # supply voltage; set it to 0 for a discharge
