"""The report as one HTML page, which needs no other file and holds no script."""

import base64
from collections.abc import Sequence
from importlib import resources

from outlearn.errors import require
from outlearn.tools.report.analysis import Section
from outlearn.tools.report.figures import levels, panels, series_of
from outlearn.tools.report.groups import setting_text
from outlearn.tools.report.tables import METHOD, introduction, tables
from outlearn.tools.report.words import printable


def page(sections: Sequence[Section], title: str) -> bytes:
    jinja = require("jinja2", "report")
    environment = jinja.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja.StrictUndefined
    )
    environment.filters |= {"setting": setting_text, "printable": printable}
    template = environment.from_string(
        resources.files(__package__).joinpath("page.html.jinja").read_text("utf-8")
    )
    parts = []
    for section in sections:
        series = series_of(section)
        pictures = panels(section, series) if series else ()
        parts.append(
            {
                "section": section,
                "introduction": introduction(section),
                "colours": {each.group.name: each.colour for each in series},
                "left_out": sum(bool(group.scores) for group in section.groups) - len(series),
                "levels": levels(section),
                "dotted": any(each.training for each in series),
                "pictures": [(name, base64.b64encode(svg).decode()) for name, svg in pictures],
                "tables": tables(section),
            }
        )
    return str(template.render(title=title, parts=parts, method=METHOD) + "\n").encode()
