"""The page: what its templates are given, and the file that it goes to."""

import os
from collections.abc import Sequence
from pathlib import Path

from discover.dispatch import UnknownLayout, domain_of, scorer_of
from discover.extend.extensions import Spec
from discover.grammar.errors import DiscoverError
from discover.present import views
from discover.present.canvas import Picture, drawing
from discover.present.derived import derived
from discover.present.findings import HIDDEN_BREAKING, symmetry_text
from discover.present.fitted import FittedLaw, as_laws, ranked
from discover.present.printing import measured
from discover.present.templates import render
from discover.present.trust import trust, verdict_text
from discover.report import figures, mathml
from discover.report.lineage import best_fits, lineage
from discover.report.sections import plots
from discover.result import Result

_SIGNATURE = b'<!DOCTYPE html>\n<html lang="en" data-generator="discover report">'


def write_report(
    result: Result, out: str | os.PathLike[str] | None = None, plugins: Sequence[Spec] = ()
) -> Path:
    """Write the page to `out`, by default beside the study. Only an earlier report is replaced."""
    beside = result.path.with_suffix(".html") if result.path else Path("report.html")
    path = Path(out) if out is not None else beside
    try:
        _check_replaceable(path)
        html = page(result, "document.html.j2", plugins)
        target = path.resolve()
        draft = target.with_name(f".report.{os.getpid()}.part")
        try:
            draft.write_bytes(html.encode(errors="replace"))
            _check_replaceable(path)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise DiscoverError(f"cannot write the report {path}: {error.strerror}") from error
    return path


def notebook_html(result: Result) -> str:
    """The page as a fragment, whose styles apply to nothing outside it."""
    return page(result, "report.html.j2")


def _check_replaceable(path: Path) -> None:
    if not path.parent.is_dir():
        raise DiscoverError(f"there is no folder {path.parent} to hold the report")
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(_SIGNATURE)) == _SIGNATURE:
                return
    if os.path.lexists(path):
        raise DiscoverError(f"{path} exists and is not an earlier report; choose another --out")


def _holdout_opened(result: Result) -> bool:
    """An audit of other files leaves the holdout sealed, and so does a damaged record."""
    try:
        return any(d.audit and d.registration.holdout for d in result.ledger.dockets())
    except DiscoverError:
        return False


def pictures(law: FittedLaw, plugins: Sequence[Spec] = ()) -> list[tuple[Picture, str]]:
    """The domain's pictures, if its plug-in is loaded. Sealed rows are never drawn."""
    try:
        draw = domain_of(law.result.dataset.layout, plugins).pictures
    except UnknownLayout:
        return []
    return list(draw(law, scorer_of(law.result, plugins))) if draw else []


def figure_of(result: Result, kind: str, plugins: Sequence[Spec] = ()) -> Picture:
    """One of the page's figures, by name."""
    law = ranked(result)
    with drawing():
        if law.scored.equations.states:
            own = plots(result, opened=_holdout_opened(result))
            found = {"fit": own.record, "residuals": own.residuals[0]}
            found |= {"phase": p} if (p := own.phase_portrait) else {}
            found |= {"energy": p} if (p := own.energy) else {}
        else:
            shown = enumerate(pictures(law, plugins), 1)
            found = {f"fit{n if n > 1 else ''}": picture for n, (picture, _) in shown}
        ladder, stage = as_laws(result, result.outcome.ladder), result.store.stages()[-1]
        if kind == "search":
            return figures.frontier(ladder, best_fits(stage).values())
    if kind not in found:
        raise DiscoverError(f"--kind takes {', '.join([*found, 'search'])} here, not {kind!r}")
    return found[kind]


def page(result: Result, template: str, plugins: Sequence[Spec] = ()) -> str:
    law, ladder, dataset = ranked(result), as_laws(result, result.outcome.ladder), result.dataset
    stages = result.store.stages()
    with drawing():
        frontier = figures.frontier(ladder, best_fits(stages[-1]).values())
        shown = pictures(law, plugins)
    stretches = sorted(result.outcome.protocol.stretches, key=lambda s: not s.restart)
    review = result.review
    widths = [
        p.stderr / law.scored.fit.errors[c.key]
        for p, c in zip(law.parameters, law.scored.equations.constants, strict=True)
        if law.scored.fit.errors[c.key]
    ]
    opened = _holdout_opened(result)
    return render(
        template,
        study=result,
        rivals=as_laws(result, result.outcome.rivals),
        unproven=as_laws(result, result.outcome.unproven),
        law=law,
        title=result.path.stem if result.path else ", ".join(c.name for c in dataset.observed),
        summary=views.data_summary(dataset),
        ending=views.ending(result),
        opened=opened,
        standing=result.standing,
        review=review,
        trust=trust(result),
        gloss=verdict_text(result),
        derived=derived(law).sentences(),
        widening=max(widths, default=1.0),
        left_out=[views.stretch_text(s, len(dataset.runs) > 1) for s in stretches],
        ladder=list(zip(ladder, views.ladder_steps(ladder), strict=True)),
        lineage=lineage(law, stages),
        plots=plots(result, opened=opened) if law.scored.equations.states else None,
        pictures=shown,
        symmetry_text=symmetry_text,
        hidden_breaking=HIDDEN_BREAKING,
        frontier=frontier,
        equations=mathml.equations,
        symbol=mathml.symbol,
        measured=measured,
        difference=views.difference,
        r2=views.r2_text,
        forecast=views.forecast_text,
    )
