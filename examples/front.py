"""Write a simulated population that spreads along a channel: u_t = 0.1 u_xx + u (1 - u)."""

import numpy as np
from scipy.integrate import solve_ivp

t, x = np.linspace(0, 8, 81), np.linspace(0, 20, 128, endpoint=False)
k = 2 * np.pi * np.fft.rfftfreq(len(x), x[1])


def rate(_, u):
    return 0.1 * np.fft.irfft(-(k**2) * np.fft.rfft(u)) + u * (1 - u)


start = 0.05 + 0.3 * np.exp(-((x - 5) ** 2)) + 1.5 * np.exp(-2 * (x - 14) ** 2)
u = solve_ivp(rate, (0, 8), start, t_eval=t, rtol=1e-9, atol=1e-12).y.T
np.savez("front.npz", t=t, x=x, u=u + np.random.default_rng(0).normal(0, 0.01, u.shape))
