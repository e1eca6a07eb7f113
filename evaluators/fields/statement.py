"""A field program in words and formulas, with its constants."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from discover.evaluators.fields.model import MASS, WIDTH, FieldModel
from discover.grammar.constants import Constant, Support, sized
from discover.grammar.model import Model, marked
from discover.grammar.module import Kind
from discover.grammar.modules import fields as grammar
from discover.grammar.program import Term

_NAMES = {
    "square": "a", "gradient": "b", "curvature": "c", "carried": "rho", "electric": "e",
    "magnetic": "beta", "rotation": "omega_c", "poisson": "kappa", "damping": "sigma",
    "diffusion": "nu", "friction": "gamma", "antenna": "F", "forcing": "F", "push": "F",
}  # fmt: skip
_MAPS = ("*{}", "/{}", "*{}**2", "*Abs({})", "*sqrt({})")
_INNER = {"n": ("n", "exponent of the "), "omega": ("omega", "frequency of the ")}


class Statement:
    def __init__(self, model: FieldModel, axes: list[str]) -> None:
        self.model, self.scene, self.axes = model, model.scene, axes
        self.f = [channel.symbol for channel in self.scene.fields]
        self.v = [channel.symbol for channel in self.scene.variables]

    def label(self, term: Term) -> str:
        names = {
            f"{letter}{place}": own[index]
            for letter, own in (("f", self.f), ("v", self.v))
            for place, index in enumerate(term.site)
            if index < len(own)
        }
        words = self.model.setting.language[term].meaning.format(**names)
        if term.module in ("times", "each"):
            name = self.scene.context[term.site[0]].symbol
            how = _MAPS[term.site[1]].format(name) if term.site[1:] else f"for each {name}"
            return f"{self.label(term.factors[0])} {how}"
        if term.module == "forgetting":
            return f"{words} of {grammar.FORGETTING[term.site[0]]:g} times the sensor's"
        return f"{words}: object {term.site[0]}" if term.module in ("member", "absent") else words

    def constants(self, sizes: Mapping[str, float]) -> list[Constant]:
        model, found = self.model, {}
        for term in model.law:
            port = model.setting.language[term].kind is Kind.PORT
            for key in model.linear(term):
                part, _, condition = key.rpartition("/")[2].partition("@")
                name = _NAMES.get(term.module, "k") + f"_{part}" * (part != "k")
                meaning = self.label(term) + f", where it is {condition}" * bool(condition)
                domain = Support.NONNEGATIVE if port else Support.REAL
                found[key] = replace(sized(key, name, meaning, domain, sizes[key]), linear=True)
            for key in (key for key in model.inner(term) if key != WIDTH):
                name, words = _INNER[key.rpartition("/")[2]]
                found[key] = sized(
                    key, name, words + self.label(term), Support.REAL, sizes.get(key, 1)
                )
        shared = [(WIDTH, "s", "width of the kernel S")] * model.kernel
        shared += [(MASS, "m", "mass of an object")] * model.massive
        shared += [
            (f"{t}/mass", "mass", f"mass ratio of group {t.site[0] + 1}") for t in model.by["heavy"]
        ]
        found |= {
            k: sized(k, n, words, Support.POSITIVE, sizes.get(k, 1)) for k, n, words in shared
        }
        for group in sorted(set(model.groups.values())):
            key, words = f"group({group})/charge", f"strength of group {group + 1} in couplings"
            found[key] = sized(key, "charge", words, Support.REAL)
        return list(found.values())

    def _k(self, term: Term, part: str = "k", pair: bool = False) -> str:
        keys, context = self.model.keys(term, part), self.scene.context
        text = " | ".join(map(marked, keys))
        if (each := self.model.each(term)) is not None:
            text = f"({text} by {context[each].symbol})"
        for place, way in self.model.factors(term):
            ends = ("_i", "_j") if pair and context[place].shape else ("",)
            text += "".join(_MAPS[way].format(context[place].symbol + end) for end in ends)
        return text

    def _energy(self) -> list[str]:
        model, densities, each, pairs = self.model, [], [], []
        for term in model.law:
            names = [self.f[i] for i in term.site if i < len(self.f)]
            n = marked(f"{term}/n")
            if term.module in grammar.QUADRATIC:
                inside = ("{}", "|∇{}|", "(∇²{})")[grammar.QUADRATIC[term.module]].format(*names)
                densities.append(f"{self._k(term)}*{inside}**2/2")
            elif term.module in grammar.DENSITIES:
                shape = grammar.DENSITIES[term.module][0].format(*names, n=n)
                densities.append(f"{self._k(term)}*{shape}")
            elif term.module in grammar.PAIRS:
                which = "neighbours" if term.site[0] else "pairs"
                shape = grammar.PAIRS[term.module][0]
                pairs.append(f"Σ_{which} {self._k(term, pair=True)}*{shape.format(n=n)}")
            elif term.module == "poisson":
                pairs.append(f"Σ_pairs {self._k(term, pair=True)}*G(r)")
            elif term.module in ("trap", "slope"):
                each.append(
                    f"{self._k(term)}*{self.v[term.site[0]]}" + "**2/2" * (term.module == "trap")
                )
        moving = [f"{v}**2/2" for i, v in enumerate(self.v) if i not in model.velocity]
        parts = [f"∫ ({' + '.join(densities)}) d{' d'.join(self.axes)}"] * bool(densities)
        if model.velocity:
            objects = " + ".join([f"Σ ({' + '.join(moving + each)})", *pairs])
            parts.append(f"{marked(MASS)}*({objects})" if model.massive else objects)
        parts += [f"Σ {self._k(t)}*S{self.f[t.site[0]]}" for t in model.by["potential"]]
        return [f"H = {parts[0]}", *(f"    + {part}" for part in parts[1:])] if parts else []

    def _rates(self) -> dict[str, list[str]]:
        model, f, v, inputs = self.model, self.f, self.v, self.scene.inputs
        rates: dict[str, list[str]] = defaultdict(list)
        mass = f"/{marked(MASS)}" * model.massive
        for to, source, sign, axis in model.links():
            inside = f"δH/δ{f[source]}" if axis is None else f"∂{self.axes[axis]}(δH/δ{f[source]})"
            rates[f[to]].append("-" * (sign < 0) + inside)
        pulled = ("trap", "slope", "potential", "poisson", *grammar.PAIRS)
        for x, speed in model.velocity.items():
            rates[v[x]].append(v[speed])
            rates[v[speed]] += [f"-∂H/∂{v[x]}{mass}"] * bool(model.of(*pulled))
        for term in model.law:
            s, k = term.site, self._k(term, model.parts(term)[0])
            match term.module:
                case "electric":
                    rates[v[s[0]]].append(f"{k}*S(δH/δ{f[s[1]]}){mass}")
                    rates[f[s[1]]].append(f"-{k}*Σ {v[s[0]]}*S")
                case "magnetic" | "rotation":
                    slope = f"∂{self.axes[s[3] - 1]} " if s[3:] and s[3] else ""
                    turn = f"{k}*S({slope}{f[s[2]]})" if s[2:] else k
                    rates[v[s[0]]].append(f"{turn}*{v[s[1]]}")
                    rates[v[s[1]]].append(f"-{turn}*{v[s[0]]}")
                case "damping" | "drag":
                    rates[f[s[0]]].append(
                        f"-{k}*{f[s[0]]}" + f"*Abs({f[s[0]]})" * (term.module == "drag")
                    )
                case "diffusion":
                    rates[f[s[0]]].append(f"{k}*∇²{f[s[0]]}")
                case "friction":
                    rates[v[s[0]]].append(f"-{k}*{v[s[0]]}")
                case "forcing" | "push":
                    rates[(f if term.module == "forcing" else v)[s[0]]].append(
                        f"{k}*{inputs[s[1]].symbol}"
                    )
                case "gain":
                    rates[v[s[0]]].append(f"{k}*{v[s[1]]}")
                case "linear":
                    slope = f"∂{self.axes[s[3]]} " * (s[2] % 2) + "∇²" * (s[2] // 2)
                    rates[f[s[0]]].append(f"{k}*{slope}{f[s[1]]}")
                case "transport":
                    rates[f[s[0]]].append(f"{k}*{f[s[1]]}*∂{self.axes[s[3]]} {f[s[2]]}")
                case "reaction":
                    rates[f[s[0]]].append("*".join([k, *(f[i - 1] for i in s[1:] if i)]))
                case "antenna":
                    rates[f[s[0]]] += self._antenna(term)
        return rates

    def _antenna(self, term: Term) -> list[str]:
        space, inputs = self.scene.space, self.scene.inputs
        k = 2 * np.pi * space.waves[term.site[2]] / np.array(space.lengths)
        phase = " + ".join(f"{n:.6g}*{axis}" for n, axis in zip(k, self.axes, strict=True) if n)
        omega = marked(f"{term}/omega")
        periodic = [f"*cos({omega}*t)", f"*sin({omega}*t)"]
        sources = [*([f"*{c.symbol}"] for c in inputs), [""], periodic]
        return [
            self._k(term, part)
            + f"*{part[:3]}({phase})" * bool(phase)
            + sources[term.site[1]]["lag" in part]
            for part in self.model.parts(term)
        ]

    def _notes(self) -> list[str]:
        model, lines = self.model, []
        if model.kernel:
            place = ", ".join(self.v[model.located[axis]] for axis in sorted(model.located))
            lines.append(f"S is a Gaussian of width {marked(WIDTH)} around each object's {place}")
            lines[-1] += "; G is Coulomb's energy between two" * bool(model.by["poisson"])
        lines += [f"derivatives are {model.stencil} differences"] * bool(model.stencil)
        for group in sorted(set(model.groups.values())):
            members = ", ".join(str(i) for i, own in sorted(model.groups.items()) if own == group)
            heavy = Term("heavy", (group,)) in model.by["heavy"]
            lines.append(
                f"objects {members} couple {marked(f'group({group})/charge')} times as strongly"
            )
            lines[-1] += f", and are {marked(f'heavy({group})/mass')} times as heavy" * heavy
        lines += [
            f"object {term.site[0]} takes no part in couplings" for term in model.by["absent"]
        ]
        for term in model.by["inertia"]:
            lines.append(f"each object's mass goes as {self.scene.context[term.site[0]].symbol}")
        return lines + ["process noise also moves the state"] * bool(model.by["forgetting"])

    def equations(self, sizes: Mapping[str, float]) -> Model:
        model, language = self.model, self.model.setting.language
        kinds, rates = {language[term].kind for term in model.law}, self._rates()
        family = "H" + "+port" * (Kind.PORT in kinds) + "+drive" * (Kind.DRIVE in kinds)
        if Kind.RATE in kinds or not (Kind.ENERGY in kinds or model.velocity):
            family = "rates" if kinds else "none"
        lines = self._energy() if Kind.ENERGY in kinds or model.velocity else []
        lines += [f"{name}' = {' + '.join(rates[name]) or 0}" for name in (*self.f, *self.v)]
        lines += self._notes()
        if family == "none":
            null = "a random walk" if model.by["forgetting"] else "a constant plus noise"
            lines = [f"no law found: nothing predicts the data better than {null}"]
            lines.append("a law here needs the whole state: each field's partner, and velocities")
        constants = self.constants(sizes)
        for c in self.scene.observed:
            name, meaning = f"noise_{c.symbol}", f"sensor noise of {c.symbol}"
            constants.append(sized(f"noise/{c.name}", name, meaning, Support.NOISE))
        labels = {str(term): self.label(term) for term in model.program.terms}
        return Model.stated(family, lines, constants, labels, (*self.f, *self.v))
