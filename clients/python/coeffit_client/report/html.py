"""Filling in the HTML templates. Everything is escaped, but for the MathML that the model's typesetter writes."""

import base64
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from coeffit_client.model.load import model_yaml
from coeffit_client.model.schema import Model
from coeffit_client.model.typeset import conditions_mathml, equations_mathml
from coeffit_client.report import wording


def _equations(model: Model) -> list[Markup]:
    return [Markup(equation) for equation in equations_mathml(model)]


def _conditions(model: Model) -> list[tuple[str, Markup]]:
    return [(where, Markup(condition)) for where, condition in conditions_mathml(model)]


def _png_address(picture: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(picture).decode()}"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("coeffit_client.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["wording"] = wording
    environment.filters.update(equations=_equations, conditions=_conditions, yaml=model_yaml, png=_png_address)
    return environment


def render(template: str, **values: object) -> str:
    page = _environment().get_template(template).render(values)
    # A file name that is not valid text would otherwise stop the page from being saved.
    return page.encode(errors="backslashreplace").decode()
