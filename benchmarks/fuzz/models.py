"""Fuzz the equation parser and the model loader: anything but a model or an InputError is a fault.

    python benchmarks/fuzz/models.py -max_total_time=600 -timeout=20

Needs the `fuzz` extra. Other options go to libFuzzer, and a file in place of them replays that input.
"""

import contextlib
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import atheris

with atheris.instrument_imports(include=["coeffit_client"]):
    from coeffit_client.dataset.bind import bind, bind_points
    from coeffit_client.errors import InputError
    from coeffit_client.model.load import load_model, model_yaml, parse_model
    from coeffit_client.model.resolve import resolve
    from coeffit_client.model.templates import template_names, template_text
    from coeffit_client.model.typeset import equations_mathml, expression_text
    from coeffit_client.tables.read import read_table

TABLE = read_table(
    {
        "t": [0, 0, 1, 2, 2, 3, None],
        "x": [0, 1, 0.5, 0.5, 1, 0, 0],
        "u": [3, 2, None, 1, 1, 0.5, None],
        "v": ["4", "<0.1", "2", "", "1", "1", ""],
        "Q (W)": [0, 0, 1, 2, 2, 3, None],
        "arm": list("aaaaaaa"),
    }
)
ODE = """\
states: [u, v]
equations: ["u'' = -k*f(u) + Q*step(t - 1)", "dv/dt = where(u < 1, b, w)*max(u', 0)"]
define: {w: 2*k}
constants: {c: 1e-7}
parameters: {k: &k {guess: 1, min: 0, prior: {normal: [1, 2]}}}
fields: {b: {of: [t]}}
tables: {f: {x: [0, 1], y: [0, 2]}}
derived: {half: log(2)/k}
time: {start: 0, end: 3}
initial: {u: k, u': 0, v: u}
inputs: {Q: {column: Q (W), between: hold}}
events: [{at: [1, 2], set: {u: 0}}, {column: x, add: {v: amount/k}}]
observe: {u: u, v: {of: v, noise: {kind: lognormal, limit: 0.5, sd: 1}}}
experiments: {by: arm}
rows: t >= 0 and arm == 'a'
"""
PDE = """\
states: u
space: {x: [0, 1]}
geometry: slab
equations: u_t = div(D*grad(u))
fields: {D: {of: u}}
inputs: {Q: {column: Q (W), between: linear}}
initial: {u: {from: data}}
boundary: [{at: 0, holds: u = Q}, {at: {x: 1}, holds: u_x = 0}]
"""
NAMES = {
    "constants": {"c": 0, "w": {"column": "t"}},
    "define": {"q": "u*t", "on": "t > 1"},
    "tables": {"f": {"x": [0, 1], "y": [0, 2]}},
    "inputs": {"Q": {"column": "Q (W)", "between": "hold"}},
}
EXPRESSIONS = [
    "-u^2 + 1e-3*sin(t)/w - (c + Q)**2",
    "d^2u/dt^2 + du/dt*q_t + diff(f(u), t, 1) + u'",
    "where(0 < t <= 1 or not on, min(u, 1, 2), sign(u)*step(t)) + abs(u)²",
    "div(q*grad(u) - grad(t)/2) + laplacian(u) + diff(where(x < 0.5, 1, 2)*u_x, x)",
    "Q (W) > 1 and arm != 'b' | `u` == 2 or t >= '2025-03-28'",
]
# The first byte says what the rest is.
FORMS = [
    parse_model,
    lambda text: load_model({"states": "u", "equations": f"u''' = {text}", **NAMES}),
    lambda text: load_model({"states": "u", "equations": f"u_t = {text}", "space": {"x": [0, 1]}, **NAMES}),
    lambda text: load_model({"states": "u", "equations": text, "space": {"x": [0, 1], "y": [0, 1]}, **NAMES}),
    lambda text: load_model({"states": "u", "equations": "u' = -u", "rows": text}),
]


def try_input(data: bytes) -> None:
    if not data:
        return
    try:
        model = FORMS[data[0] % len(FORMS)](data[1:].decode(errors="replace"))
    except InputError:
        return
    if data[0] % len(FORMS) == 0:
        assert resolve(parse_model(model_yaml(model))).equations == resolve(model).equations
    for markup in equations_mathml(model):
        ElementTree.fromstring(markup)
    for equation in resolve(model).equations:
        expression_text(equation.right)
    for binder in (bind, bind_points):
        with contextlib.suppress(InputError):
            binder(model, [TABLE])


def main() -> None:
    seeds = [(0, text) for text in (ODE, PDE, *map(template_text, template_names()))]
    seeds += [
        (form, prefix + text) for form, prefix in ((1, ""), (2, ""), (3, "u_t = "), (4, "")) for text in EXPRESSIONS
    ]
    is_replay = any(not argument.startswith("-") for argument in sys.argv[1:])
    with tempfile.TemporaryDirectory() as corpus:
        for index, (form, text) in enumerate(seeds):
            Path(corpus, str(index)).write_bytes(bytes([form]) + text.encode())
        atheris.Setup(sys.argv if is_replay else [*sys.argv, corpus], try_input)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
