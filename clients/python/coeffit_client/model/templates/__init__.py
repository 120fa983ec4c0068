"""The built-in models: commented model files, to use by name or to copy as a start."""

from functools import cache
from importlib.resources import files

from coeffit_client.errors import InputError
from coeffit_client.model.wording import suggestion


@cache
def template_names() -> tuple[str, ...]:
    return tuple(sorted(f.name.removesuffix(".yaml") for f in files(__name__).iterdir() if f.name.endswith(".yaml")))


def template_text(name: str) -> str:
    if name not in template_names():
        raise InputError.at(name, f"there is no such template. {suggestion(name, template_names())}")
    return files(__name__).joinpath(f"{name}.yaml").read_text(encoding="utf-8")
