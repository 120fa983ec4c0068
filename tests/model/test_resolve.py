"""What a model's keys mean together."""

import subprocess
import sys

import pytest

from coeffit_client.errors import InputError
from coeffit_client.model.load import load_model
from coeffit_client.model.resolve import resolve
from coeffit_client.model.tree import Symbol
from coeffit_client.model.typeset import expression_text, symbol_text

SPRING = {"states": "u", "equations": "u'' + k*u = 0", "parameters": ["k"]}
PAIR = {"states": "A B", "equations": ["A' = -k*A", "B' = k*A"], "parameters": ["k"]}
ROD = {"states": "u", "space": {"x": [0, 1]}, "equations": "u_t = k*u_xx", "parameters": ["k"]}
PLATE = ROD | {"space": {"x": [0, 1], "y": [0, 1]}, "equations": "u_t = k*laplacian(u)"}
BALL = PLATE | {"space": {"r": [0, 1]}, "geometry": "sphere"}


def system(base, **keys):
    return resolve(load_model(base | keys))


def boundary(*pairs):
    return {"boundary": [{"at": at, "holds": holds} for at, holds in pairs]}


def faces(found):
    return [(condition.coordinate, condition.side) for condition in found.conditions]


def test_equal_models_are_resolved_once():
    assert system(SPRING) is system(dict(SPRING))
    assert system(SPRING) is not system(SPRING, initial={"u": 1})


def test_orders():
    assert system(PAIR, equations=["A'' = -k*B", "B' = A'"]).orders == {"A": 2, "B": 1}
    assert system(ROD, states="u m", equations=["u_t = m_xx", "m = u^3 - k*u_xx"]).orders == {"u": 1, "m": 0}


def test_initial_values_may_use_shorthands_and_each_other():
    found = system(PAIR, initial={"B": "10 - A", "A": "half"}, define={"half": "k/2"})
    assert {s.name: expression_text(v) for s, v in found.initial.items()} == {"B": "10 - k/2", "A": "k/2"}
    assert list(system(SPRING, initial={"du/dt": 0}).initial) == [Symbol("u", ("t",))]


def test_derived_values_may_build_on_each_other():
    found = system(SPRING, derived={"w": "sqrt(k)", "T": "1/w"})
    assert expression_text(found.derived["T"]) == "1/sqrt(k)"


def test_all_faces_leave_out_periodic_ones_and_the_centre():
    assert faces(system(PLATE, **boundary(("all", "u = 0")))) == [("x", 0), ("x", 1), ("y", 0), ("y", 1)]
    assert faces(system(PLATE, boundary=[{"at": "all", "holds": "u = 0"}, {"periodic": "x"}])) == [("y", 0), ("y", 1)]
    assert faces(system(BALL, **boundary(("all", "u = 0"), (0, "-k*u_r = 0")))) == [("r", 1)]


def test_conditions_that_agree_or_add_up_are_kept():
    assert faces(system(ROD, **boundary(("all", "u = 0"), (0, "u = 0")))) == [("x", 0), ("x", 1)]
    assert faces(system(ROD, **boundary((0, "u = 0"), (0, "u_x = 1")))) == [("x", 0)] * 2
    beam = system(ROD, equations="u_tt = -k*u_xxxx", **boundary(("all", "u = 0"), ("all", "u_xx = 0")))
    assert len(beam.conditions) == 4


def test_simultaneous_events_merge():
    events = [
        {"at": [2, 1], "add": {"A": 5}},
        {"at": 2, "add": {"A": "B"}, "set": {"B": 0}},
        {"at": 2, "add": {"B": "k"}},
    ]
    found = [
        (event.time, {symbol_text(c.target): expression_text(c.value) for c in event.changes})
        for event in system(PAIR, events=events).events
    ]
    assert found == [(1, {"A": "A + 5"}), (2, {"A": "A + 5 + B", "B": "k"})]


def levels(**keys):
    return [observation.noise.level for observation in system(PAIR, **keys).observations]


def test_noise_levels():
    observe = {"a": "A", "again": "(A)", "b": "B", "log": {"of": "A", "noise": "lognormal"}}
    assert levels(observe=observe) == ["A", "A", "B", "A (lognormal)"]
    assert levels(observe=observe, noise={"pooled": True}) == ["pooled"] * 3 + ["pooled (lognormal)"]
    assert levels(noise={"sd": 1}) == levels(noise="poisson") == [None, None]


def test_a_shared_sd_is_not_taken_for_another_scale():
    observe = {"a": {"of": "A", "noise": "student"}, "b": {"of": "B", "noise": "lognormal"}}
    a, b = (o.noise for o in system(PAIR, observe=observe, noise={"sd": 5, "limit": 1}).observations)
    assert (a.sd, a.df, a.limit, b.sd, b.limit) == (5, 4, 1, None, 1)


@pytest.mark.parametrize(
    ("base", "keys", "where", "words"),
    [
        (SPRING, {"define": {"a": "b", "b": "2*a"}}, "define.b", "a → b → a"),
        (SPRING, {"define": {"a": "nope"}}, "define.a", "not declared"),
        (SPRING, {"constants": {"k": 1}}, "parameters.k", "declared twice"),
        (SPRING, {"constants": {"t": 1}}, "constants.t", "time: {name"),
        (SPRING, {"constants": {"2 b": 1}}, "constants.2 b", "cannot be a name"),
        (SPRING, {"parameters": ["k", "c"], "derived": {"d": "c"}}, "parameters.c", "unused"),
        (SPRING, {"fields": {"f": {"of": "t"}}}, "fields.f", "unused"),
        (SPRING, {"fields": {"f": {"of": "x"}}}, "fields.f.of", "not the time"),
        (SPRING, {"equations": "u'' + k*u"}, "equations[1]", "not an equation"),
        (PAIR, {"equations": "A' = -k*A"}, "equations", "1 equation for 2 states"),
        (PAIR, {"equations": ["A' = -k*A", "A' = 1"]}, "states[2]", "in no equation"),
        (PAIR, {"equations": ["A = -k*B", "B = 1 - A"]}, "equations[1]", "`define`"),
        (PAIR, {"equations": ["A'' = k*B'", "A' = 3"]}, "equations", "highest derivative"),
        (PAIR, {"equations": ["A' = k*B'"] * 2}, "equations[2]", "nothing new"),
        (SPRING, {"initial": {"u''": 0}}, "initial.u''", "order 2"),
        (SPRING, {"initial": {"k": 0}}, "initial.k", "not a state"),
        (SPRING, {"initial": {"u'": 0, "u_t": 1}}, "initial.u_t", "also given"),
        (SPRING, {"initial": {"u": "2*u"}}, "initial.u", "itself"),
        (PAIR, {"initial": {"A": "1 - B"}}, "initial.A", "B0"),
        (SPRING, {"initial": {"u": {"from": "data"}}}, "initial.u", "PDE"),
        (SPRING, {"derived": {"e": "k*u"}}, "derived.e", "state `u`"),
        (SPRING, {"derived": {"k": "2*k"}}, "derived.k", "already"),
        (SPRING, {"observe": {"a": "u'''"}}, "observe.a", "do not give"),
        (SPRING, {"observe": {"a": "2*t"}}, "observe.a", "no state"),
        (SPRING, {"observe": {"a": {"of": "u", "at": {"x": 1}}}}, "observe.a.at", "Only a PDE"),
        (SPRING, {"geometry": "sphere"}, "geometry", "only a PDE"),
        (SPRING, boundary(("all", "u = 0")), "boundary", "only a PDE"),
        (SPRING, {"noise": {"kind": "poisson", "sd": 1}}, "noise.sd", "counts"),
        (SPRING, {"noise": {"df": 3}}, "noise.df", "student"),
        (SPRING, {"events": [{"at": 1, "add": {"u''": 1}}]}, "events[1].add.u''", "order 2"),
        (SPRING, {"events": [{"at": 1, "set": {"u": 1}}, {"at": 1, "set": {"u": 2}}]}, "events[2].set", "events[1]"),
        (SPRING, {"events": [{"at": 1, "add": "u"}]}, "events[1]", "amount"),
        (SPRING, {"tables": {"f": {"x": [0, 1], "y": [0]}}}, "tables.f", "one y for each x"),
        (ROD, {"events": [{"at": 1, "add": {"u": 1}}]}, "events", "only an ODE"),
        (ROD, {"space": {"x": [1, 0]}}, "space.x", "lower first"),
        (BALL, {"geometry": None}, "space.r", "geometry"),
        (BALL, {"space": {"r": [-1, 1]}}, "space.r", "radius"),
        (PLATE, {"geometry": "cylinder"}, "geometry", "the radius r"),
        (ROD, {"observe": {"a": {"of": "u", "at": 2}}}, "observe.a.at", "outside the domain"),
        (ROD, boundary((0.5, "u = 0")), "boundary[1].at", "not on the boundary"),
        (ROD, boundary((0, "k = 1")), "boundary[1].holds", "nothing about a state"),
        (ROD, boundary((0, "u = 0"), (0, "2*u = 1")), "boundary[2]", "contradicts boundary[1]"),
        (ROD, boundary(("all", "u = 0"), (1, "u_x = 0")), "boundary[2]", "take 2 conditions"),
        (ROD, {"equations": "u'' = k"} | boundary((0, "u = 0")), "boundary[1]", "write u_x"),
        (ROD, {"boundary": [{"periodic": "x"}, {"at": 0, "holds": "u = 0"}]}, "boundary[2].at", "periodic"),
        (PLATE, boundary(("all", "u_x = 0")), "boundary[1].at", "face of y"),
        (BALL, boundary((0, "u = 1")), "boundary[1].at", "symmetry"),
    ],
)
def test_refusals(base, keys, where, words):
    with pytest.raises(InputError) as caught:
        system(base, **keys)
    (violation,) = caught.value.violations
    assert violation.where == where
    assert words in violation.message


def test_checking_a_model_imports_nothing_heavy():
    code = (
        "import sys; from coeffit_client.dataset.bind import bind; from coeffit_client.model.load import load_model;"
        " load_model('sir'); print({'torch', 'scipy', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


@pytest.mark.parametrize("count", [20, 40])
def test_a_dense_mass_matrix_is_refused(count):
    """The smaller one grows too large as it is solved, and the larger is not tried."""
    names = [f"x{index}" for index in range(count)]
    sums = [
        " + ".join(f"k^{row * column % 7 + 1}*{name}'" for column, name in enumerate(names)) for row in range(count)
    ]
    with pytest.raises(InputError, match="too many share their highest derivatives"):
        system(SPRING, states=names, equations=[f"{left} = {name}" for left, name in zip(sums, names, strict=True)])
