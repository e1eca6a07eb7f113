"""The page: everything that its templates are given."""

from discover import views
from discover.report import figures, mathml
from discover.report.canvas import drawing
from discover.report.lineage import best_fits, lineage
from discover.report.sections import plots
from discover.report.templates import render
from discover.study import Study


def page(study: Study, template: str) -> str:
    law, ladder, dataset = study.selected, study.ladder, study.dataset
    stages = study.store.stages()
    with drawing():
        frontier = figures.frontier(ladder, best_fits(stages[-1]).values())
    stretches = sorted(study.outcome.protocol.stretches, key=lambda s: not s.restart)
    opened = False
    return render(
        template,
        study=study,
        law=law,
        title=study.path.stem if study.path else ", ".join(c.name for c in dataset.observed),
        summary=views._summary(dataset),
        ending=views._ENDINGS[study.status],
        sealed_rows=views._sealed(study),
        opened=opened,
        alarms=getattr(study, "alarms", []),
        left_out=[views._stretch(s, len(dataset.runs) > 1) for s in stretches],
        ladder=list(zip(ladder, views._steps(ladder), strict=True)),
        lineage=lineage(law, stages),
        plots=plots(study, opened=opened),
        frontier=frontier,
        equations=mathml.equations,
        symbol=mathml.symbol,
        measured=views.measured,
        difference=views.difference,
        r2=views._r2,
    )
