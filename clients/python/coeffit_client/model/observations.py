"""What each column measures, where, and with what noise."""

from dataclasses import replace

from coeffit_client.errors import InputError
from coeffit_client.model.boundary import require_coordinate
from coeffit_client.model.calculus import ONE, mul
from coeffit_client.model.expand import Expander
from coeffit_client.model.grammar import ExpressionError
from coeffit_client.model.noise import implied_formula, is_proportional, level_terms, read_formula
from coeffit_client.model.schema import FromColumn, Model, Noise, NoiseKind, Observe
from coeffit_client.model.scope import Scope, at_key
from coeffit_client.model.system import NoiseModel, Observation
from coeffit_client.model.tree import Expression, Number, Symbol, symbols

# Tails heavy enough to shrug off glitches, with a finite variance.
DEFAULT_DEGREES_OF_FREEDOM = 4.0
# An sd is in the data's units for these kinds. For lognormal it is of logarithms, and counts have none.
_IN_DATA_UNITS = {"normal", "student", "laplace"}
_NEEDS_POSITIVE_LIMIT = {"lognormal", "loglaplace", "poisson", "proportional"}


def resolve_observations(model: Model, expander: Expander) -> tuple[Observation, ...]:
    observations = []
    levels: dict[tuple[Expression | str | None, NoiseKind], str] = {}
    for column, observe in (
        model.observe or {state: Observe(of=state, optional=True) for state in model.states}
    ).items():
        with at_key(f"observe.{column}"):
            expression = _expression(expander, observe.of)
        with at_key(f"observe.{column}.at"):
            _check_position(model, observe.at)
        where = f"observe.{column}.noise" if observe.noise else "noise"
        noise = _noise(model.noise, observe.noise, where)
        kind = noise.kind or "normal"
        level = None
        if noise.sd is None and kind != "poisson":
            sharing = {True: None, False: column, None: expression}[noise.pooled]
            name = {True: "pooled", False: column, None: " ".join(observe.of.split())}[noise.pooled]
            while name in levels.values():
                name += f" ({kind})"
            level = levels.setdefault((sharing, kind), name)
        with at_key(f"{where if observe.noise and observe.noise.sd else 'noise'}.sd"):
            noise_model = _noise_model(noise, level, column, expression, expander.scope)
        source = observe.column or column
        found = Observation(column, expression, observe.at, noise_model, observe.optional, source, observe.rows)
        is_summary = any(
            s.name in model.lumped or expander.scope.kinds[s.name] == "integral" for s in symbols(expression)
        )
        if is_summary and not (observe.at or expander.scope.varies_in_space(expression)):
            found = replace(found, at={name: low for name, (low, _) in model.space.items()}, has_place=False)
        observations.append(found)
    return tuple(observations)


def _noise_model(noise: Noise, level: str | None, column: str, fit: Expression, scope: Scope) -> NoiseModel:
    kind = noise.kind or "normal"
    sd = noise.sd if isinstance(noise.sd, float) else None
    sd_column = noise.sd.column if isinstance(noise.sd, FromColumn) else None
    formula, columns = read_formula(noise.sd, scope, column) if isinstance(noise.sd, str) else (None, {})
    if isinstance(formula, Number):
        sd = formula.value
        formula = None
    elif isinstance(formula, Symbol) and formula in columns:
        sd_column = columns.pop(formula)
        formula = None
    terms = level_terms(kind, level) if level else ()
    if kind in ("proportional", "combined"):
        formula = mul(formula or ONE, implied_formula(kind, terms, fit))
    return NoiseModel(
        kind=kind,
        sd=sd,
        sd_column=sd_column,
        df=noise.df or DEFAULT_DEGREES_OF_FREEDOM,
        limit=noise.limit,
        level=level,
        formula=formula,
        columns=columns,
        terms=terms,
        is_proportional=formula is not None and is_proportional(formula, fit, scope.orders),
    )


def _expression(expander: Expander, text: str) -> Expression:
    expression = expander.expression(text, may_be_delayed=True)
    if not any(
        expander.scope.kinds[s.name] in ("state", "field", "parameter", "integral") for s in symbols(expression)
    ):
        raise ExpressionError("it depends on no state, field or parameter. Write what the column measures.")
    expander.scope.require_orders(expression, may_be_highest=True)
    return expression


def _check_position(model: Model, position: dict[str, float]) -> None:
    for name, place in position.items():
        require_coordinate(model, name)
        low, high = model.space[name]
        if not low <= place <= high:
            raise ExpressionError(
                f"the sensor at {name} = {place:g} is outside the domain, [{low:g}, {high:g}]. Check the units, or"
                " widen `space`."
            )


def _noise(shared: Noise, own: Noise | None, where: str) -> Noise:
    """The column's own keys over the shared ones. A shared sd or df is taken only where it means the same."""
    keys = dict(shared)
    if own and own.kind and own.kind != (shared.kind or "normal"):
        keys["df"] = None
        if not {own.kind, shared.kind or "normal"} <= _IN_DATA_UNITS:
            keys["sd"] = None
    noise = Noise(**keys | {key: value for key, value in own or () if value is not None})
    if noise.kind == "poisson" and noise.sd is not None:
        raise InputError.at(f"{where}.sd", "counts have no sd of their own. Take it out, or use `kind: normal`.")
    if noise.kind == "combined" and noise.sd is not None:
        message = "combined noise has two levels. Write `kind: normal` and `sd: sqrt(a^2 + (b*y)^2)`, or take it out."
        raise InputError.at(f"{where}.sd", message)
    if noise.kind != "student" and noise.df is not None:
        raise InputError.at(f"{where}.df", "only student noise has degrees of freedom. Add `kind: student`.")
    if noise.kind in _NEEDS_POSITIVE_LIMIT and noise.limit is not None and noise.limit <= 0:
        message = f"a detection limit must be above 0 under {noise.kind} noise. Raise it, or take it out."
        raise InputError.at(f"{where}.limit", message)
    return noise
