"""Fields as strangers would bring them, with their true rates. No code of the engine makes them."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy.integrate import solve_ivp
from scipy.io import loadmat

from benchmarks.common import data_folder


@dataclass(frozen=True)
class Case:
    arrays: dict[str, np.ndarray]
    rates: dict[str, str]
    boundaries: dict[str, str] = field(default_factory=dict)
    inputs: tuple[str, ...] = ()
    also: dict[str, str] | None = None
    """The same law in other variables."""

    def noisy(self, share: float, seed: int) -> dict[str, np.ndarray]:
        """With white noise of this share of each field's deviation, in each part if complex."""
        random, found = np.random.default_rng(seed), dict(self.arrays)
        for name, values in self.arrays.items():
            if np.squeeze(values).ndim > 1:
                parts = [values.real, values.imag][: 1 + np.iscomplexobj(values)]
                parts = [p + share * p.std() * random.standard_normal(p.shape) for p in parts]
                found[name] = parts[0] + 1j * parts[1] if parts[1:] else parts[0]
        return found


CASES: dict[str, Callable[[], Case]] = {}


def case(make: Callable[[], Case]) -> Callable[[], Case]:
    CASES[make.__name__] = make
    return make


def _pde_find(name: str, real: bool = True) -> dict[str, np.ndarray]:
    found = {
        k: v for k, v in loadmat(data_folder() / "pde-find" / f"{name}.mat").items() if k[0] != "_"
    }
    values = found.pop("usol" if "usol" in found else "uu")
    return found | {"u": values.real if real else values}


@case
def burgers() -> Case:
    return Case(_pde_find("burgers"), {"u": "-u*u_x + 0.1*u_xx"})


@case
def kdv() -> Case:
    return Case(_pde_find("kdv"), {"u": "-6*u*u_x - u_xxx"})


@case
def kuramoto() -> Case:
    return Case(_pde_find("kuramoto_sivishinky"), {"u": "-u*u_x - u_xx - u_xxxx"})


@case
def schrodinger() -> Case:
    size = "(u_re**2 + u_im**2)"
    rates = {"u_re": f"-u_im_xx/2 - {size}*u_im", "u_im": f"u_re_xx/2 + {size}*u_re"}
    return Case(_pde_find("nls", real=False), rates)


@case
def harmonic() -> Case:
    rates = {"u_re": "-u_im_xx/2 + x**2*u_im/2", "u_im": "u_re_xx/2 - x**2*u_re/2"}
    return Case(_pde_find("harmonic_osc", real=False), rates)


def _solved(rates: Callable, start: np.ndarray, times: np.ndarray, method="LSODA") -> np.ndarray:
    def flat(t: float, z: np.ndarray) -> np.ndarray:
        return np.ravel(rates(t, z.reshape(start.shape)))

    found = solve_ivp(flat, times[[0, -1]], start.ravel(), method, times, rtol=1e-8, atol=1e-10)
    return found.y.T.reshape(len(times), *start.shape)


def _second(u: np.ndarray, h: float, mode: str = "reflect", axis: int = -1) -> np.ndarray:
    """By finite differences. By default the end sites are insulated."""
    padding = [(int(i == axis % u.ndim),) * 2 for i in range(u.ndim)]
    return np.diff(np.pad(u, padding, mode), 2, axis) / h**2


def _spectral(
    linear: np.ndarray, rest: Callable, start: np.ndarray, step: float, rows: int, parts: int
):
    """Runge-Kutta with an integrating factor, on (field, mode...)."""
    h, z, frames = step / parts, start, [start]
    half = np.exp(linear * h / 2)
    for _ in range((rows - 1) * parts):
        a = rest(z)
        b = rest(half * (z + h / 2 * a))
        c = rest(half * z + h / 2 * b)
        d = rest(half**2 * z + h * half * c)
        z = half**2 * (z + h / 6 * a) + h / 3 * half * (b + c) + h / 6 * d
        frames.append(z)
    return np.array(frames[::parts])


@case
def fisher() -> Case:
    x, t = np.linspace(0, 20, 128), np.linspace(0, 16, 160)
    start = 1 / (1 + np.exp(2 * (x - 3))) * (0.6 + 0.3 * np.cos(x))
    u = _solved(lambda t, u: 0.5 * _second(u, x[1]) + u * (1 - u), start, t)
    ends = {"u_x(x=0)": "0", "u_x(x=20)": "0"}
    return Case({"t": t, "x": x, "u": u}, {"u": "0.5*u_xx + u - u**2"}, ends)


@case
def plucked() -> Case:
    x, t, n = np.linspace(0, 1, 101), np.linspace(0, 4, 400), np.arange(1, 21)[:, None, None]
    omega = np.sqrt((1.2 * np.pi * n) ** 2 - 0.01)
    swings = np.exp(-0.1 * t[:, None]) * (
        np.cos(omega * t[:, None]) + 0.1 / omega * np.sin(omega * t[:, None])
    )
    u = (np.sin(0.3 * np.pi * n) / n**2 * np.sin(n * np.pi * x) * swings).sum(axis=0)
    rates = {"u": "u_dot", "u_dot": "1.44*u_xx - 0.2*u_dot"}
    return Case({"t": t, "x": x, "u": u}, rates, {"u(x=0)": "0", "u(x=1)": "0"})


@case
def porous() -> Case:
    x, t = np.linspace(0, 4, 101), np.linspace(0, 2, 120)
    start = np.maximum(1 - (x - 1.5) ** 2, 0)
    u = _solved(lambda t, u: 0.5 * _second(u * np.abs(u), x[1]), start, t)
    ends = {"u_x(x=0)": "0", "u_x(x=4)": "0"}
    return Case({"t": t, "x": x, "u": u}, {"u": "u*u_xx + u_x**2"}, ends)


@case
def barenblatt() -> Case:
    x, t = np.linspace(-5, 5, 128), np.linspace(0.5, 3, 100)
    u = np.maximum(1 - x**2 / 12 / t[:, None] ** (2 / 3), 0) / t[:, None] ** (1 / 3)
    u = np.maximum(u - 0.4 / t[:, None] ** (1 / 3), 0)
    return Case({"t": t, "x": x, "u": u}, {"u": "2*u*u_xx + 2*u_x**2"})


@case
def leaking() -> Case:
    """A rod that is held at 80 at one end and cools into a room at the other."""
    x, t = np.linspace(0, 1, 61), np.linspace(0, 6, 200)

    def rates(t: float, u: np.ndarray) -> np.ndarray:
        found = 0.05 * _second(u, x[1])
        found[0], found[-1] = 0, found[-1] - 0.05 * 2 * 3 * (u[-1] - 20) / x[1]
        return found

    u = _solved(rates, 80 - 40 * x + 25 * np.sin(2.5 * np.pi * x), t)
    return Case(
        {"t": t, "x": x, "u": u}, {"u": "0.05*u_xx"}, {"u(x=0)": "80", "u_x(x=1)": "60 - 3*u"}
    )


@case
def plume() -> Case:
    """Advection, diffusion and decay, on a part of a river with uneven stations."""
    x, t = np.sort(np.random.default_rng(0).uniform(0, 10, 60)), np.linspace(1, 9, 150)[:, None]
    u = sum(
        np.exp(-((x - x0 - 0.8 * t) ** 2) / (0.8 * t) - 0.1 * t) / np.sqrt(t) for x0 in (-2, 2, 5)
    )
    return Case({"t": t[:, 0], "x": x, "u": u}, {"u": "0.2*u_xx - 0.8*u_x - 0.1*u"})


@case
def graded() -> Case:
    """A conductivity that rises along cells with insulated ends."""
    x, t = (np.arange(80) + 0.5) / 80, np.linspace(0, 1.5, 150)
    conductivity = 0.02 + 0.06 * (x[1:] + x[:-1]) / 2
    start = np.exp(-((x - 0.3) ** 2) / 0.01) + 0.7 * np.exp(-((x - 0.8) ** 2) / 0.005)
    u = _solved(lambda t, u: np.diff(np.pad(conductivity * np.diff(u), 1)) * 80**2, start, t)
    rates = {"u": "0.02*u_xx + 0.06*x*u_xx + 0.06*u_x"}
    return Case({"t": t, "x": x, "u": u}, rates, {"u_x(x=0)": "0", "u_x(x=1)": "0"})


def _ring(
    rates: dict, linear: Callable, rest: Callable, start: Callable, length: float, step: float
) -> Case:
    x, k = length * np.arange(256) / 256, 2 * np.pi * np.arange(129) / length
    modes = _spectral(
        linear(k), lambda z: rest(k, np.fft.irfft(z)), np.fft.rfft(start(x)), step, 300, 10
    )
    return Case({"t": step * np.arange(300), "x": x, "u": np.fft.irfft(modes)}, rates)


def _bumpy(x: np.ndarray, waves: int = 8) -> np.ndarray:
    phases = np.random.default_rng(1).uniform(0, 7, (waves, 1))
    return np.cos(2 * np.pi * np.arange(1, waves + 1)[:, None] * x / (x[-1] + x[1]) + phases).mean(
        axis=0
    )


@case
def cahn_hilliard() -> Case:
    return _ring(
        {"u": "3*u**2*u_xx + 6*u*u_x**2 - u_xx - 0.5*u_xxxx"}, lambda k: k**2 - 0.5 * k**4,
        lambda k, u: -(k**2) * np.fft.rfft(u**3), _bumpy, 40.0, 0.05,
    )  # fmt: skip


@case
def swift_hohenberg() -> Case:
    return _ring(
        {"u": "-0.5*u - 2*u_xx - u_xxxx - u**3"}, lambda k: 0.5 - (1 - k**2) ** 2,
        lambda k, u: -np.fft.rfft(u**3), lambda x: 2 * _bumpy(x, 14), 50.0, 0.05,
    )  # fmt: skip


@case
def sine_gordon() -> Case:
    x, t = np.linspace(-15, 15, 200), np.linspace(0, 20, 200)
    u = 4 * np.arctan(
        np.sqrt(0.75) / 0.5 * np.sin(0.5 * t[:, None] + 0.3) / np.cosh(np.sqrt(0.75) * x)
    )
    return Case({"t": t, "x": x, "u": u}, {"u": "u_dot", "u_dot": "u_xx - sin(u)"})


@case
def fitzhugh() -> Case:
    x, t = np.linspace(0, 40, 160), np.linspace(0, 40, 240)

    def rates(t: float, z: np.ndarray) -> list[np.ndarray]:
        return [_second(z[0], x[1]) + z[0] - z[0] ** 3 - z[1], 0.1 * z[0] - 0.05 * z[1]]

    z = _solved(
        rates, np.array([np.tanh(x - 15) * np.cos(x / 4), 0.3 * np.cos(np.pi * x / 20)]), t, "RK45"
    )
    return Case(
        {"t": t, "x": x, "u": z[:, 0], "v": z[:, 1]},
        {"u": "u_xx + u - u**3 - v", "v": "0.1*u - 0.05*v"},
    )


def _torus(sites: int, length: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    k = 2 * np.pi * np.fft.fftfreq(sites, length / sites)
    return length * np.arange(sites) / sites, k[:, None], np.abs(k[: sites // 2 + 1])


def _smooth(sites: int, count: int, waves: float) -> np.ndarray:
    _, kx, ky = _torus(sites, 2 * np.pi)
    white = np.fft.rfft2(np.random.default_rng(2).standard_normal((count, sites, sites)))
    found = np.fft.irfft2(white * np.exp(-(kx**2 + ky**2) / waves**2) * (kx**2 + ky**2 > 0))
    return found / found.std()


@case
def spirals() -> Case:
    """The λ-ω reaction and diffusion of PDE-FIND, on 128 × 128 × 200."""
    x, kx, ky = _torus(128, 20.0)

    def rest(z: np.ndarray) -> np.ndarray:
        u, v = np.fft.irfft2(z)
        return np.fft.rfft2([(u * u + v * v) * (v - u), -(u * u + v * v) * (u + v)])

    start = np.fft.rfft2(0.6 * _smooth(128, 2, 5))
    z = np.fft.irfft2(_spectral(1 - 0.1 * (kx**2 + ky**2), rest, start, 0.05, 200, 2))
    size = "(u**2 + v**2)"
    rates = {
        "u": f"0.1*(u_xx + u_yy) + u + {size}*(v - u)",
        "v": f"0.1*(v_xx + v_yy) + v - {size}*(u + v)",
    }
    return Case({"t": 0.05 * np.arange(200), "x": x, "y": x, "u": z[:, 0], "v": z[:, 1]}, rates)


_BY_STREAM = {"w": "0.01*(w_xx + w_yy) + psi_w_y*w_x - psi_w_x*w_y"}


def _turbulence() -> dict[str, np.ndarray]:
    x, kx, ky = _torus(128, 2 * np.pi)
    square = kx**2 + ky**2
    green = 1 / np.where(square > 0, square, np.inf)

    def rest(z: np.ndarray) -> np.ndarray:
        u, v, wx, wy = np.fft.irfft2(
            [1j * ky * green * z, -1j * kx * green * z, 1j * kx * z, 1j * ky * z]
        )
        return -np.fft.rfft2(u * wx + v * wy) * (square < 42**2)

    z = _spectral(-0.01 * square, rest, np.fft.rfft2(2 * _smooth(128, 1, 5)[0]), 0.03, 200, 2)
    w, u, v = np.fft.irfft2([z, 1j * ky * green * z, -1j * kx * green * z])
    return {"t": 0.03 * np.arange(200), "x": x, "y": x, "w": w, "u": u, "v": v}


@case
def vorticity() -> Case:
    """With the velocities as inputs, as PDE-FIND has it. They follow from the vorticity."""
    rates = {"w": "0.01*(w_xx + w_yy) - u*w_x - v*w_y"}
    return Case(_turbulence(), rates, inputs=("u", "v"), also=_BY_STREAM)


@case
def vorticity_alone() -> Case:
    arrays = {name: values for name, values in _turbulence().items() if name not in "uv"}
    return Case(arrays, _BY_STREAM)


@case
def drum() -> Case:
    x, y, t = np.linspace(0, 1, 33), np.linspace(0, 1.5, 41), np.linspace(0, 3, 150)
    random, u = np.random.default_rng(3), 0.0
    for m, n in np.ndindex(4, 5):
        omega = 0.8 * np.pi * np.hypot(m + 1, (n + 1) / 1.5)
        shape = np.outer(np.sin((m + 1) * np.pi * x), np.sin((n + 1) * np.pi * y / 1.5))
        u = u + np.cos(omega * t + random.uniform(0, 7))[:, None, None] * shape / omega
    ends = dict.fromkeys(["u(x=0)", "u(x=1)", "u(y=0)", "u(y=1.5)"], "0")
    return Case(
        {"t": t, "x": x, "y": y, "u": u}, {"u": "u_dot", "u_dot": "0.64*(u_xx + u_yy)"}, ends
    )


@case
def block() -> Case:
    """Growth and diffusion in an insulated box, in three dimensions."""
    x, t = np.linspace(0, 1, 24), np.linspace(0, 2, 60)
    grid = np.array(np.meshgrid(x, x, x, indexing="ij"))
    centres = np.random.default_rng(4).uniform(0.1, 0.9, (4, 3, 1, 1, 1))
    start = np.exp(-((grid - centres) ** 2).sum(axis=1) / 0.04).sum(axis=0)
    u = _solved(
        lambda t, u: 0.02 * sum(_second(u, x[1], axis=a) for a in range(3)) + u * (1 - u),
        start,
        t,
        "RK45",
    )
    ends = {f"u_{a}({a}={end})": "0" for a in "xyz" for end in (0, 1)}
    return Case(
        {"t": t, "x": x, "y": x, "z": x, "u": u},
        {"u": "0.02*(u_xx + u_yy + u_zz) + u - u**2"},
        ends,
    )
