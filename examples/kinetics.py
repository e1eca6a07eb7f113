"""Write a simulated reaction, A -> B -> C at 0.5 and 0.2 /min, and a simulated oral dose."""

import numpy as np
import pandas as pd

random = np.random.default_rng(0)


def middle(t, first, second):
    """The share that has passed the first step and not yet the second."""
    return first / (first - second) * (np.exp(-second * t) - np.exp(-first * t))


t = np.linspace(0, 20, 41)
a, b = np.exp(-0.5 * t), middle(t, 0.5, 0.2)
species = np.column_stack([a, b, 1 - a - b]) + random.normal(0, 0.004, (len(t), 3))
table = pd.DataFrame(species.round(4), pd.Index(t, name="time (min)"), ["A", "B", "C"])
table.to_csv("reaction.csv")

# Absorption at 1.5 /h and elimination at 0.1 /h. The volume is about 30 L, and differs by subject.
t, subjects = np.array([0.25, 0.5, 1, 2, 3, 5, 7, 9, 12, 24]), []
for subject, dose in enumerate([200, 300, 400] * 3, 1):
    level = dose / random.lognormal(np.log(30), 0.2) * middle(t, 1.5, 0.1)
    measured = (level * random.lognormal(0, 0.04, len(t))).round(3)
    columns = {"subject": subject, "dose (mg)": dose, "time (h)": t, "conc (mg/L)": measured}
    subjects.append(pd.DataFrame(columns))
pd.concat(subjects).to_csv("drug.csv", index=False)
