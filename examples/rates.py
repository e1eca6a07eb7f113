"""Write simulated rates of an enzyme beside an inhibitor: v = 12 S / (2.5 (1 + I / 0.8) + S)."""

import numpy as np
import pandas as pd

random = np.random.default_rng(0)
for name, rows in (("rates.csv", 120), ("more_rates.csv", 40)):
    substrate, inhibitor = random.uniform(0.2, 20, rows), random.uniform(0, 4, rows)
    rate = 12 * substrate / (2.5 * (1 + inhibitor / 0.8) + substrate)
    columns = {"S": substrate, "I": inhibitor, "pH": random.uniform(6.8, 7.6, rows)}
    table = pd.DataFrame(columns | {"v": rate * random.lognormal(0, 0.01, rows)})
    table.round(4).to_csv(name, index=False)
