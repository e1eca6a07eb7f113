"""The skeleton of a field program, from the weak form: velocities, links between fields, groups."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.fields.weak import Frame, Piece, WeakFields, WeakRegression
from discover.grammar.fields.frames import GROUPS, LINKS
from discover.grammar.fields.system import FieldModel
from discover.grammar.program import Term
from discover.search.propose.fields.guess import ROUGH
from discover.search.propose.fields.library import uses

_FOLLOWS = 0.15
"""How much of a position's rate a velocity may leave unexplained."""
_LINK_SHARE = 0.05
_PROBES = ("square", "gradient", "cube")
_ALIKE = 0.15
_PAIR_POWERS, _SWEEPS = (-1.0, 0.0, 1.0, 2.0, 4.0), 20
Grouping = tuple[Frame, Mapping[str, float]]
"""The terms that put objects in groups, and starting values for the groups' constants."""


def velocities(weak: WeakFields) -> Frame:
    """Each variable whose rate is another variable."""
    count, found = len(weak.contents.variables), dict[int, Term]()
    rates = weak.response[weak.split :].reshape(count, -1 if count else 0)
    for term in uses(weak, "velocity"):
        drift = weak.drift(frozenset([term]), {})[weak.split :].reshape(count, -1)[term.site[0]]
        slope = drift @ rates[term.site[0]] / (drift @ drift + 1e-300)
        close = np.sum((rates[term.site[0]] - drift) ** 2) < 0.5 * np.sum(rates[term.site[0]] ** 2)
        taken = {index for each in found.values() for index in each.site}
        if close and abs(slope - 1) < _FOLLOWS and not taken & set(term.site):
            found[term.site[0]] = term
    return frozenset(found.values())


def _judged(weak: WeakFields, links: Sequence[Term]) -> float:
    """How well the links do with a few plain energies, less a little if those are positive."""
    linked = {weak.channels.index(to) for to, *_ in weak.model(links).links}
    pool: dict[Piece, Floats] = {}
    for name, field in itertools.product(_PROBES, sorted(linked)):
        if name != "cube" or any(link.module == "self_flux" for link in links):
            piece, pool[piece] = (Term(name, (field,)),), np.zeros((1, len(weak.response)))
            for link in links:  # a flux's other sign needs no new column
                flip = link.module != "conjugate" and link.site[-1]
                plain = Term(link.module, (*link.site[:-1], 0)) if flip else link
                pool[piece] += (-1 if flip else 1) * weak.columns(frozenset([plain]), piece, {})
    for field, order in itertools.product(range(len(weak.contents.fields)), (0, 2)):
        piece = (Term("linear", (field, field, order, 0)),)
        pool[piece] = weak.columns(frozenset(), piece, {})
    regression = WeakRegression(weak, weak.response, pool, ROUGH)
    solution = regression.solve(regression.pieces)
    energies = [(p, c[0]) for p, c in solution.coefficients.items() if p[0].module in _PROBES[:2]]
    signs = sum(
        c * 4 ** (p[0].module == "gradient") * np.linalg.norm(np.nan_to_num(pool[p]))
        for p, c in energies
    )
    return solution.nats - float(np.sign(signs))


def links(weak: WeakFields) -> Frame:
    """Add the link that helps most while any helps clearly."""
    options, chosen = uses(weak, *(link.name for link in LINKS)), list[Term]()
    held, fields = _judged(weak, chosen), len(weak.contents.fields)
    while options and len(chosen) < 2 * fields:
        nats, best = min((_judged(weak, [*chosen, link]), link) for link in options)
        if held - nats < max(_LINK_SHARE * weak.split / fields * bool(chosen or fields > 2), 20):
            break
        held, chosen = nats, [*chosen, best]
        options = [o for o in options if (o.module, o.site[:-1]) != (best.module, best.site[:-1])]
    return frozenset(chosen)


def placements(weak: WeakFields, model: FieldModel) -> list[Frame]:
    """The ways in which the objects' positions may lie along the fields' axes."""
    contents = weak.contents
    positions = [i for i, x in enumerate(contents.variables) if x in model.velocities]
    orders = itertools.permutations(positions, len(contents.spans)) if contents.fields else ()
    found = [frozenset(Term("located", (x, a)) for a, x in enumerate(order)) for order in orders]
    return found or [frozenset()]


def groups(weak: WeakFields, left: Floats, forces: Sequence[Floats]) -> Grouping:
    """Objects that answer differently to the one of these forces that tells most about them."""
    shape = (len(weak.contents.variables), -1, weak.count)
    left = left[weak.split :].reshape(shape)
    size = np.sqrt(np.mean(left**2, axis=(1, 2), keepdims=True)) + 1e-300
    table = np.array([force[weak.split :].reshape(shape) / size for force in forces])
    pulls, weights = (table * left / size).sum(axis=(1, 3)), (table**2).sum(axis=(1, 3)) + 1e-300
    best = np.argmax((pulls**2 / weights).sum(axis=1))
    strengths = pulls[best] / weights[best]
    misses = (left / size - strengths[:, None] * table[best])[table[best].any(axis=(1, 2))]
    errors = np.sqrt(np.sum(misses**2) / max(misses.size, 1) / weights[best])
    return _clustered(strengths, errors, np.ones(len(strengths)))


def pair_groups(weak: WeakFields, model: FieldModel) -> Grouping:
    """Objects that differ in a pair force. The pull of j on i is fitted as answer[i] * source[j],
    where a source is a charge, and an answer a charge over a mass."""
    objects, count, variables = weak.windows.objects, weak.windows.count, weak.contents.variables
    places = [variables.index(x) for x in model.velocities]
    speeds = [variables.index(v if v in variables else x) for x, v in model.velocities.items()]
    apart = objects[places][..., None] - objects[places][..., None, :]
    distance = np.sqrt((apart**2).sum(axis=0)) + np.eye(count) + 1e-300
    left = weak.response[weak.split :].reshape(len(objects), count, -1)[speeds]
    left, fits = np.hstack([*left]), []
    for power in _PAIR_POWERS:
        forces = weak.tested((apart * distance ** (power - 2)).reshape(*apart.shape[:3], -1))
        forces = np.concatenate(forces.reshape(len(places), count, count, -1), axis=-1)
        if not np.isfinite(forces).all():
            continue
        each = np.array([np.linalg.lstsq(f.T, y)[0] for f, y in zip(forces, left, strict=True)])
        source = np.linalg.svd(each * np.linalg.norm(forces, axis=2))[2][0]
        for _ in range(_SWEEPS):
            felt = source @ forces
            answer = (felt * left).sum(axis=1) / ((felt**2).sum(axis=1) + 1e-300)
            table = np.hstack(answer[:, None, None] * forces)
            source = np.linalg.lstsq(table.T, left.ravel())[0]
        fits.append((float(np.mean((source @ table - left.ravel()) ** 2)), source, answer, table))
    if not fits:
        return frozenset(), {}
    variance, source, answer, table = min(fits, key=lambda fit: fit[0])
    errors = np.sqrt(variance / ((table**2).sum(axis=1) + 1e-300))
    return _clustered(source, errors, np.abs(source) / (np.abs(answer) + 1e-300))


def _clustered(strengths: Floats, errors: Floats, masses: Floats) -> Grouping:
    """The first cluster is the ungrouped, against which the others are measured."""
    largest, clusters = np.abs(strengths).max(), list[list[int]]()
    absent = np.flatnonzero(np.abs(strengths) < np.minimum(_ALIKE * largest, 3 * errors))
    for i in (i for i in range(len(strengths)) if i not in absent):
        reach = _ALIKE * abs(strengths[i]) + 3 * errors[i]
        if near := [c for c in clusters if abs(strengths[c].mean() - strengths[i]) < reach]:
            near[0].append(i)
        else:
            clusters.append([i])
    terms, hints = [Term("absent", (int(i),)) for i in absent], {}
    for group, members in enumerate(clusters[1 : 1 + len(GROUPS)]):
        charge, mass = (
            float(z[members].mean() / z[clusters[0]].mean()) for z in (strengths, masses)
        )
        terms += [Term("member", (i, group)) for i in members]
        hints[f"group({group})/charge"] = charge
        if abs(mass - 1) > _ALIKE:
            terms.append(Term("heavy", (group,)))
            hints[f"heavy({group})/mass"] = mass
    return frozenset(terms if clusters else ()), hints
