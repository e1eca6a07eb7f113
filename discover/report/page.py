"""The page: everything that its templates are given."""

from discover.auditing import standing
from discover.grammar.errors import DiscoverError
from discover.ledger import Ledger
from discover.present import views
from discover.present.findings import HIDDEN_BREAKING, symmetry_text
from discover.report import figures, mathml
from discover.report.canvas import drawing
from discover.report.lineage import best_fits, lineage
from discover.report.pictures import pictures
from discover.report.sections import plots
from discover.report.templates import render
from discover.study import Study


def _holdout_opened(study: Study) -> bool:
    """An audit of other files leaves the holdout sealed, and so does a damaged record."""
    try:
        return any(d.audit and d.registration.holdout for d in Ledger(study.store).dockets())
    except DiscoverError:
        return False


def page(study: Study, template: str) -> str:
    law, ladder, dataset = study.selected, study.ladder, study.dataset
    stages = study.store.stages()
    with drawing():
        frontier = figures.frontier(ladder, best_fits(stages[-1]).values())
        shown = [] if dataset.filtered else pictures(law)
    stretches = sorted(study.outcome.protocol.stretches, key=lambda s: not s.restart)
    review = study.review
    widths = [
        p.stderr / law.scored.fit.errors[c.key]
        for p, c in zip(law.parameters, law.scored.equations.constants, strict=True)
        if law.scored.fit.errors[c.key]
    ]
    opened = _holdout_opened(study)
    return render(
        template,
        study=study,
        law=law,
        title=study.path.stem if study.path else ", ".join(c.name for c in dataset.observed),
        summary=views.data_summary(dataset),
        ending=views.ending(study),
        opened=opened,
        standing=standing(study),
        review=review,
        widening=max(widths, default=1.0),
        left_out=[views.stretch_text(s, len(dataset.runs) > 1) for s in stretches],
        ladder=list(zip(ladder, views.ladder_steps(ladder), strict=True)),
        lineage=lineage(law, stages),
        plots=plots(study, opened=opened) if dataset.filtered else None,
        pictures=shown,
        symmetry_text=symmetry_text,
        hidden_breaking=HIDDEN_BREAKING,
        frontier=frontier,
        equations=mathml.equations,
        symbol=mathml.symbol,
        measured=views.measured,
        difference=views.difference,
        r2=views.r2_text,
        forecast=views.forecast_text,
    )
