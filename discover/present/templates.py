"""The templates of reports and exports. Those for HTML escape every value."""

from functools import cache

import jinja2

_PACKAGES = ("discover.report", "discover.exchange")  # each has a folder `templates`


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(package) for package in _PACKAGES]),
        autoescape=jinja2.select_autoescape(["html.j2"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["repr"] = repr
    return environment


def render(name: str, **values: object) -> str:
    return _environment().get_template(name).render(values)
