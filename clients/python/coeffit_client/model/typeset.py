"""Equations for people to read: as written, in MathML, and as understood, in plain text."""

from html import escape

from coeffit_client.model.declare import scope_of
from coeffit_client.model.grammar import Node
from coeffit_client.model.schema import Model
from coeffit_client.model.scope import Scope
from coeffit_client.model.tree import Curve, Delayed, Expression, Number, Symbol
from coeffit_client.model.wording import symbol_text

__all__ = ["conditions_mathml", "equations_mathml", "expression_text", "symbol_text"]

# How tightly each operator binds. Whatever binds less tightly than its place asks for gets brackets.
_RELATION, _SUM, _PRODUCT, _SIGN, _POWER, _ATOM = range(2, 8)
_RANKS = {"or": 0, "and": 1, "+": _SUM, "-": _SUM, "*": _PRODUCT, "/": _PRODUCT, "^": _POWER}
_SIGNS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "pow": "^"}
_GLYPHS = {"-": "−", "*": "·", "<=": "≤", ">=": "≥", "!=": "≠", "and": "∧", "or": "∨", "not": "¬"}
_NABLA = {"grad": "<mo>∇</mo>", "div": "<mo>∇·</mo>", "laplacian": "<msup><mo>∇</mo><mn>2</mn></msup>"}
_LETTERS = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau phi chi psi omega"
    " Gamma Delta Theta Lambda Sigma Phi Psi Omega"
)
_GREEK = dict(zip(_LETTERS.split(), "αβγδεζηθικλμνξπρστφχψωΓΔΘΛΣΦΨΩ", strict=True))


def expression_text(expression: Expression, time: str = "t") -> str:
    return _text(expression, time, 0)


def _text(node: Expression, time: str, needed: int) -> str:
    if isinstance(node, Delayed):
        return f"delay({symbol_text(node, time)}, {_text(node.lag, time, 0)})"
    if isinstance(node, Symbol):
        return symbol_text(node, time)
    if isinstance(node, Number):
        text, rank = f"{node.value:.12g}", _SIGN if node.value < 0 else _ATOM
    elif node.function == "neg":
        text, rank = f"-{_text(node.arguments[0], time, _POWER)}", _SIGN
    elif node.function in _SIGNS:
        sign = _SIGNS[node.function]
        rank = _RANKS[sign]
        left, right = _text(node.arguments[0], time, rank + (sign == "^")), _text(node.arguments[1], time, rank + 1)
        text = f"{left} {sign} {right}" if rank == _SUM else f"{left}{sign}{right}"
    else:
        name = (
            node.function.name + "'" * node.function.is_derivative
            if isinstance(node.function, Curve)
            else node.function
        )
        first, *rest = (_text(argument, time, 0) for argument in node.arguments)
        text, rank = f"{name}({', '.join([f'{first} >= 0' if name == 'where' else first, *rest])})", _ATOM
    return text if rank >= needed else f"({text})"


def equations_mathml(model: Model) -> list[str]:
    """A `math` element for each equation and then each shorthand, with all of the user's text escaped."""
    scope = scope_of(model)
    nodes = [scope.parse(text) for text in model.equations]
    nodes += [Node("infix", "=", (Node("name", name), scope.parse(text))) for name, text in model.define.items()]
    return [f'<math display="block">{_math(node, scope)}</math>' for node in nodes]


def conditions_mathml(model: Model) -> list[tuple[str, str]]:
    """Where each of the model's conditions holds, as plain text, and the condition as a `math` element."""
    scope = scope_of(model)
    start = "at the start" if model.time.start is None else f"at {model.time.name} = {model.time.start:g}"
    found = [("the body", scope.parse(model.inside))] if model.inside else []
    for target, value in model.initial.items():
        given = scope.parse(value) if isinstance(value, str) else Node("name", "data")
        found.append((start, Node("infix", "=", (scope.parse(target), given))))
    for entry in model.boundary:
        if entry.holds and entry.at:
            where = (
                _place(entry.at)
                if isinstance(entry.at, dict)
                else {"all": "on every face", "cut": "on the cut"}[entry.at]
            )
            found.append((where, scope.parse(entry.holds)))
        elif entry.periodic:
            found.append(("periodic in", Node("name", entry.periodic)))
    found += [
        (f"resistance to {each.state} {_place(each.at)}", scope.parse(each.resistance)) for each in model.contacts
    ]
    return [(where, f"<math>{_math(node, scope)}</math>") for where, node in found]


def _place(position: dict[str, float]) -> str:
    return "at " + ", ".join(f"{name} = {value:g}" for name, value in position.items())


def _math(node: Node, scope: Scope, needed: int = 0) -> str:
    markup, rank = _ranked(node, scope)
    return f"<mrow>{markup if rank >= needed else _bracketed(markup)}</mrow>"


def _ranked(node: Node, scope: Scope) -> tuple[str, int]:
    match node:
        case Node("number", text):
            digits, _, exponent = text.lower().partition("e")
            if not exponent:
                return _tag("mn", digits), _ATOM
            return f"{_tag('mn', digits)}<mo>×</mo><msup><mn>10</mn>{_tag('mn', exponent)}</msup>", _PRODUCT
        case Node("primes", marks, (operand,)):
            return f"<msup>{_math(operand, scope, _ATOM)}{_tag('mo', '′' * len(marks))}</msup>", _POWER
        case Node("leibniz", order, (operand, by)):
            return _leibniz(operand, by, Node("number", order), scope), _POWER
        case Node("call", "diff", (operand, by, *orders)) if "diff" not in scope.curves:
            return _leibniz(operand, by, orders[0] if orders else Node("number", "1"), scope), _POWER
        case Node("call", name, arguments):
            return _call(name, arguments, scope)
        case Node("prefix", sign, (operand,)):
            return _operator(sign) + _math(operand, scope, _PRODUCT), _SUM
        case Node("infix", "/", (above, below)):
            return f"<mfrac>{_math(above, scope)}{_math(below, scope)}</mfrac>", _POWER
        case Node("infix", "^", (base, exponent)):
            return f"<msup>{_math(base, scope, _ATOM)}{_math(exponent, scope)}</msup>", _POWER
        case Node("infix", sign, (left, right)):
            rank = _RANKS.get(sign, _RELATION)
            is_negated = sign == "*" and left.kind == "prefix"
            markup = _math(left, scope, _SUM if is_negated else rank) + _operator(sign) + _math(right, scope, rank + 1)
            return markup, _SUM if is_negated else rank
    return _name(node.text), _ATOM


def _call(name: str, arguments: tuple[Node, ...], scope: Scope) -> tuple[str, int]:
    inside = "<mo>,</mo>".join(_math(argument, scope) for argument in arguments)
    if name in scope.curves or name not in ("sqrt", "abs", *_NABLA):
        return _tag("mi", name) + _bracketed(inside), _ATOM
    if name in _NABLA:
        return _NABLA[name] + _math(arguments[0], scope, _ATOM), _POWER
    return f"<msqrt>{inside}</msqrt>" if name == "sqrt" else f"<mo>|</mo>{inside}<mo>|</mo>", _ATOM


def _leibniz(operand: Node, by: Node, order: Node, scope: Scope) -> str:
    above = d = f'<mi mathvariant="normal">{"∂" if scope.space else "d"}</mi>'
    below = _math(by, scope)
    if order.text != "1":
        above, below = (f"<msup>{part}{_math(order, scope)}</msup>" for part in (above, below))
    inside, after = (_math(operand, scope), "") if operand.kind == "name" else ("", _bracketed(_math(operand, scope)))
    return f"<mfrac><mrow>{above}{inside}</mrow><mrow>{d}{below}</mrow></mfrac>{after}"


def _name(name: str) -> str:
    """`k_on` and `k1` get subscripts, and `beta` its letter."""
    base, _, subscript = name.partition("_")
    if not (base and subscript):
        base = name.rstrip("0123456789")
        subscript = name[len(base) :]
    letter = _tag("mi", _GREEK.get(base, base))
    return f"<msub>{letter}{_tag('mn' if subscript.isdigit() else 'mi', subscript)}</msub>" if subscript else letter


def _operator(sign: str) -> str:
    return _tag("mo", _GLYPHS.get(sign, sign))


def _bracketed(markup: str) -> str:
    return f"<mrow><mo>(</mo>{markup}<mo>)</mo></mrow>"


def _tag(name: str, text: str) -> str:
    return f"<{name}>{escape(text)}</{name}>"
