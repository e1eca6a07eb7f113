"""Write two tests of a simulated heater: gain 0.7 °C/%, time constant 120 s, dead time 15 s."""

import numpy as np
import pandas as pd

random = np.random.default_rng(0)
t = 3.0 * np.arange(500)
for name, levels in (
    ("heater.csv", [0, 60, 20, 90, 40]),
    ("heater_again.csv", [0, 35, 80, 10, 55]),
):
    power = np.repeat(levels, 100)
    steps = 1 - np.exp(-(t[:, None] - t - 15).clip(0) / 120)
    reading = 21 + 0.7 * steps @ np.diff(power, prepend=0) + random.normal(0, 0.15, len(t))
    table = pd.DataFrame({"time (s)": t, "power (%)": power, "T (°C)": reading.round(2)})
    table.to_csv(name, index=False)
