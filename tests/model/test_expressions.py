"""Expressions against values worked out by hand."""

import math
import random

import pytest

from coeffit_client.errors import InputError
from coeffit_client.model.calculus import substitute
from coeffit_client.model.load import load_model
from coeffit_client.model.resolve import resolve
from coeffit_client.model.tree import Number, Symbol, symbols
from coeffit_client.model.typeset import expression_text

ROD = {"space": {"x": [0, 1]}}
PLATE = {"space": {"x": [0, 1], "y": [0, 1]}}


def read(text, **keys):
    """The text as the right side of an equation for u."""
    return resolve(load_model({"states": "u", "equations": f"u'' = {text}", **keys})).equations[0].right


def value(expression, **values):
    numbers = {s: Number(values["_".join(filter(None, [s.name, "".join(s.by)]))]) for s in symbols(expression)}
    return substitute(expression, numbers).value


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-u^2", -9),
        ("2^u^2", 512),
        ("2**-u", 0.125),
        ("12/u/2", 2),
        ("1 - u - 1", -3),
        ("1e-1*u + .5 + 2.", 2.8),
        ("log(exp(u)) + log10(100)", 5),
        ("min(5, u, 4) + max(1, 2, u, 0)", 6),
        ("step(u - 3) + 2*step(u - 3.1)", 1),
        ("sign(u) + 2*sign(u - 3) + 4*sign(-u)", -3),
        ("where(u < 3, 1, 2) + where(u <= 3, 10, 20) + where(u > 3, 100, 200) + where(u >= 3, 1e3, 2e3)", 1212),
        ("where(1 < u < 2, 1, 2) + where(u == 3 or u < 0, 10, 20) + where(not u != 3 and u > 5, 100, 200)", 212),
        ("(u > 2)*7", 7),
        ("cos(pi)*u", -3),
        ("−2×u² + u⁻¹·3", -17),
    ],
)
def test_arithmetic(text, expected):
    assert value(read(text), u=3) == pytest.approx(expected)


@pytest.mark.parametrize("text", ["u'", "u’", "u′", "du/dt", "du / dt", "∂u/∂t", "u_t", "diff(u, t)", "(u)'", "u(t)'"])
def test_spellings_of_a_first_derivative(text):
    assert read(text) == Symbol("u", ("t",))


@pytest.mark.parametrize(
    "text", ["u_xx", "d2u/dx2", "d^2u/dx^2", "d²u/dx²", "diff(u, x, 2)", "laplacian(u)", "div(grad(u))"]
)
def test_spellings_of_a_second_derivative(text):
    assert read(text, **ROD) == Symbol("u", ("x", "x"))


def test_a_double_quote_is_two_primes():
    assert resolve(load_model({"states": "u", "equations": "u” = -u"})).orders == {"u": 2}


def test_a_leibniz_derivative_is_one_factor():
    assert value(read("6/du/dt + 2*du/dt"), u_t=3) == 8


def test_declared_names_win_over_derivatives():
    constants = {"u_t": 2, "du": 12, "dt": 4, "dose": 10, "duration": 5}
    assert value(read("u*u_t + du/dt + dose/duration", constants=constants), u=1) == 7


@pytest.mark.parametrize("name", ["E", "I", "gamma", "lambda", "µ", "pi", "exp", "NO", "order", "android", "k₁"])
def test_any_name_may_be_declared(name):
    assert symbols(read(f"-{name}*u", parameters=[name])) == [Symbol(name), Symbol("u")]


def test_the_micro_sign_is_the_greek_mu():
    assert Symbol("\u00b5") in symbols(read("\u03bc*u", parameters=["\u00b5"]))


def test_shorthands_may_come_in_any_order_and_be_differentiated():
    expression = read("q_x + where(on, 1, 0)", define={"q": "p*u", "p": "x^2", "on": "t > 1"}, **ROD)
    assert value(expression, x=3, u=2, u_x=5, t=2) == 6 * 2 + 9 * 5 + 1


def test_a_table_is_linear_between_its_points_in_any_order():
    assert value(read("f(u)", tables={"f": {"x": [2, 0, 1], "y": [0, 0, 10]}}), u=1.25) == 7.5


@pytest.mark.parametrize(("geometry", "power"), [("slab", 0), ("cylinder", 1), ("sphere", 2)])
def test_laplacian_of_r_squared(geometry, power):
    assert value(read("laplacian(r^2)", space={"r": [0, 1]}, geometry=geometry), r=0.3) == pytest.approx(2 + 2 * power)


def test_divergence_of_a_flux():
    expression = read("div(x*y*grad(u) - grad(x^2)/2)", **PLATE)
    assert value(expression, x=2, y=3, u_x=5, u_y=7, u_xx=11, u_yy=13) == 3 * 5 + 2 * 7 + 6 * 24 - 1


def test_a_field_of_a_state_follows_the_chain_rule():
    expression = read("diff(D*u_x, x)", fields={"D": {"of": ["u", "x"]}}, **ROD)
    assert value(expression, D=2, D_u=3, D_x=5, u_x=7, u_xx=11) == (3 * 7 + 5) * 7 + 2 * 11


def layers_of(equation):
    model = {"states": "u", "equations": equation, "define": {"k": "where(x < 0.5, 1, 4)", "c": "2 + sign(x - 0.5)"}}
    return resolve(load_model({**model, **ROD})).layers


@pytest.mark.parametrize(
    ("equation", "fluxes"),
    [
        ("u_t = diff(k*u_x, x)/c - c*u_x", [4 * 7]),
        ("u_t = div(k*grad(u))/c - diff(c*u, x)/c", [4 * 7 - 3 * 5]),
        ("u_t = 2*u_xx - diff(c*u, x)", [3 * 5 - 2 * 7]),
        ("u_t = u_xx + 2*diff(step(x - 0.5), x)", [1 + 7 / 2]),
        ("diff(diff(k*u_x, x), t) = u", [4 * 11]),
    ],
)
def test_what_is_continuous_at_a_wall(equation, fluxes):
    assert [value(flux, x=0.7, u=5, u_x=7, u_tx=11) for flux in layers_of(equation).fluxes.values()] == fluxes


def test_a_layered_coefficient_outside_the_derivative_makes_no_wall():
    assert layers_of("u_t = k*u_xx") is None


@pytest.mark.parametrize(
    "equation", ["u_t = k_x*u_x + k*u_xx", "u_t = k*u_xx - diff(c*u, x)", "u_t = diff(k*u, x, 2) - u_x"]
)
def test_a_wall_with_no_one_meaning_is_refused(equation):
    with pytest.raises(InputError, match="whole flux inside one derivative"):
        layers_of(equation)


def test_a_start_cannot_be_the_slope_of_a_jump():
    with pytest.raises(InputError, match=r"initial\.u.*differentiates a jump"):
        read("u_xx", initial={"u": "diff(step(x - 0.5), x)"}, **ROD)


@pytest.mark.parametrize(
    ("text", "keys", "words"),
    [
        ("-stifness*u", {"parameters": ["stiffness"]}, ["stifness", "Did you mean `stiffness`"]),
        ("2u", {}, ["syntax error", "Write *"]),
        ("(u + 1", {}, ["1 opening and 0 closing"]),
        ("u +", {}, ["ends too soon"]),
        ("0,5*u", {}, ["decimals with a point"]),
        ("ln(u)", {}, ["`log`"]),
        ("k(1 - u)", {"parameters": ["k"]}, ["k*(...)"]),
        ("u(t - 1)", {}, ["another time"]),
        ("exp(u, 2)", {}, ["takes 1 argument"]),
        ("where(u, 1, 2)", {}, ["comparison"]),
        ("k'", {"parameters": ["k"]}, ["`k` does not vary"]),
        ("k_t", {"parameters": ["k"]}, ["not declared"]),
        ("dose/dt", {"constants": {"dose": 1}}, ["`dt` is not declared"]),
        ("d^2u/dt", {}, ["orders"]),
        ("u = 2", {}, ["one equals sign"]),
        ("u/R", {"constants": {"R": 0}}, ["divides by zero"]),
        ("u*9**9**9", {}, ["no finite value"]),
        ("where(log(-1) > 0, 1, u)", {}, ["no finite value"]),
        ("diff(Q*u, t)", {"inputs": ["Q"]}, ["`Q` is a logged input"]),
        ("laplacian(u)", {}, ["space"]),
        ("grad(u)", PLATE, ["vector"]),
        ("div(u)", PLATE, ["vector"]),
        ("diff(u_xxx, y, 2)", PLATE, ["order 4 in space"]),
        ("diff(u, x, 1.5)", ROD, ["whole number"]),
        ("diff(where(u < 0, 1, 2)*u_x, x)", ROD, ["jump"]),
        ("div(where(x < t, 1, 2)*grad(u))", PLATE, ["jump"]),
        ("diff(step(t - 1)*u, t)", {}, ["jump"]),
        ("__import__('os')", {}, ["not a function"]),
    ],
)
def test_faults_are_named(text, keys, words):
    with pytest.raises(InputError) as caught:
        read(text, **keys)
    assert caught.value.violations[0].where == "equations[1]"
    assert [word for word in words if word not in str(caught.value)] == []


def random_formula(rng, depth):
    """One formula as text, and as a function of u."""
    if depth == 0:
        number = rng.randint(1, 9)
        return rng.choice([("u", lambda u: u), (str(number), lambda u: number)])
    (a, f), (b, g) = random_formula(rng, depth - 1), random_formula(rng, rng.randrange(depth))
    return rng.choice(
        [
            (f"({a}) + ({b})", lambda u: f(u) + g(u)),
            (f"({a}) - ({b})", lambda u: f(u) - g(u)),
            (f"-({a})*({b})", lambda u: -f(u) * g(u)),
            (f"({a})/(2 + sin({b}))", lambda u: f(u) / (2 + math.sin(g(u)))),
            (f"(-atan({a}))^2", lambda u: math.atan(f(u)) ** 2),
        ]
    )


@pytest.mark.parametrize("seed", range(40))
def test_random_formulas_keep_their_value_slope_and_text(seed):
    text, function = random_formula(random.Random(seed), 4)
    expression = read(text)
    assert value(expression, u=0.7) == pytest.approx(function(0.7))
    assert value(read(expression_text(expression)), u=0.7) == pytest.approx(function(0.7))
    slope = (function(0.7 + 1e-6) - function(0.7 - 1e-6)) / 2e-6
    assert value(read(f"diff({text}, t)"), u=0.7, u_t=1) == pytest.approx(slope, rel=1e-5, abs=1e-6)
