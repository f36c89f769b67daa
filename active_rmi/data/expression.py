"""Arithmetic and conditions that users write in a config. It is parsed, and never executed as Python."""

import ast
import math
import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import reduce
from types import ModuleType
from typing import Any

import numpy as np

LONGEST = 1000  # characters
OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
COMPARISONS: dict[type, Callable[..., Any]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
QUOTED = re.compile(r"""("[^"]*"|'[^']*')""")
LAMBDA = "lambda_"  # a common name for a parameter, which Python keeps for itself
FUNCTIONS = {"abs": 1, "sqrt": 1, "exp": 1, "log": 1, "sin": 1, "cos": 1, "tan": 1, "tanh": 1}
FUNCTIONS |= {"minimum": 2, "maximum": 2}  # each with its number of arguments


class Expression:
    """It raises ValueError for anything but numbers, names, arithmetic and `FUNCTIONS`.

    Attributes:
        names: The variables that it uses.
    """

    _kind = "an arithmetic expression"

    def __init__(self, text: str) -> None:
        if len(text) > LONGEST:
            raise ValueError(f"an expression may have {LONGEST} characters at most")
        self.names: set[str] = set()
        parts = QUOTED.split(text.strip())
        parts[::2] = (
            re.sub(r"\blambda\b", LAMBDA, re.sub(r"\s", " ", p)).replace("^", "**") for p in parts[::2]
        )
        try:
            self._tree = ast.parse("".join(parts), mode="eval").body
            for node in ast.walk(self._tree):
                if isinstance(node, ast.Name) and node.id == LAMBDA and LAMBDA not in text:
                    node.id = "lambda"
            self._check_whole(self._tree)
        except (SyntaxError, RecursionError) as error:
            raise ValueError(f"{text!r} is not {self._kind}") from error

    def __call__(self, values: Mapping[str, Any], library: ModuleType = np) -> Any:
        """`values` are arrays of `library`, which is NumPy or torch."""
        return self._value(self._tree, values, library)

    def _value(self, tree: ast.expr, values: Mapping[str, Any], library: ModuleType) -> Any:
        def value(node: Any) -> Any:
            if isinstance(node, ast.Name) and node.id in values:
                return values[node.id]
            if isinstance(node, ast.BinOp):
                return OPERATORS[type(node.op)](value(node.left), value(node.right))
            if isinstance(node, ast.UnaryOp):
                return OPERATORS[type(node.op)](value(node.operand))
            if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
                return getattr(library, node.func.id)(*map(value, node.args))
            number = math.pi if isinstance(node, ast.Name) else node.value
            return library.asarray(number, dtype=library.float64)

        return value(tree)

    def _check_whole(self, node: ast.expr) -> None:
        self._check(node)

    def _check(self, node: ast.expr) -> None:
        parts: list[ast.expr] = []
        match node:
            case ast.Name(name):
                self.names |= {name} - {"pi"}
            case ast.Constant(int() | float() as number) if abs(number) < 1e308:
                pass
            case ast.BinOp(left, sign, right) if type(sign) in OPERATORS:
                parts = [left, right]
            case ast.UnaryOp(sign, operand) if type(sign) in OPERATORS:
                parts = [operand]
            case ast.Call(ast.Name(name), arguments, []) if FUNCTIONS.get(name) == len(arguments):
                parts = arguments
            case _:
                raise ValueError(
                    f"{ast.unparse(node)!r} cannot be used. Write numbers, names, + - * / **, "
                    f"and the functions {', '.join(FUNCTIONS)}"
                )
        for part in parts:
            self._check(part)


class Condition(Expression):
    """Comparisons of expressions, joined by and, or and not. A choice is compared with a name in quotes.

    Its `names` are those that it takes for numbers.
    """

    _kind = 'a condition, such as "b + q <= 1"'

    def __init__(self, text: str) -> None:
        self._choices: list[tuple[str, str]] = []
        super().__init__(text)

    def check_against(self, numbers: Sequence[str], choices: Mapping[str, Sequence[str]]) -> None:
        """Raise ValueError unless the parameters have these names, and are of these kinds."""
        for name in sorted({*self.names, *dict(self._choices)} - {*numbers, *choices}):
            raise ValueError(f"{name!r} is not one of the parameters, {', '.join([*numbers, *choices])}")
        for name in sorted(self.names & choices.keys()):
            raise ValueError(
                f"{name} is a choice, so compare it with a name, as in {name} == {choices[name][0]!r}"
            )
        for name, text in self._choices:
            if text not in choices.get(name, ()):
                raise ValueError(f"{text!r} is not a choice of {name}")

    def holds(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        """A comparison with something undefined, such as the root of a negative number, is false."""
        columns = {name: own if own.dtype.kind == "U" else own.astype(float) for name, own in values.items()}

        def truth(node: Any) -> Any:
            if isinstance(node, ast.BoolOp):
                return reduce(
                    operator.and_ if isinstance(node.op, ast.And) else operator.or_, map(truth, node.values)
                )
            if isinstance(node, ast.UnaryOp):
                return ~truth(node.operand)
            return reduce(operator.and_, (COMPARISONS[sign](side(a), side(b)) for a, sign, b in _pairs(node)))

        def side(node: ast.expr) -> Any:
            return _text(node) or self._value(node, columns, np)

        with np.errstate(all="ignore"):
            return truth(self._tree)

    def _check_whole(self, node: ast.expr) -> None:
        match node:
            case ast.BoolOp(_, parts):
                for part in parts:
                    self._check_whole(part)
            case ast.UnaryOp(ast.Not(), part):
                self._check_whole(part)
            case ast.Compare(_, signs) if all(type(sign) in COMPARISONS for sign in signs):
                for left, sign, right in _pairs(node):
                    name, text = (right, _text(left)) if _text(left) else (left, _text(right))
                    if text and isinstance(name, ast.Name) and sign in (ast.Eq, ast.NotEq):
                        self._choices.append((name.id, text))
                    else:
                        self._check(left)
                        self._check(right)
            case _:
                raise ValueError(f"{ast.unparse(node)!r} must compare two sides, with one of < <= > >= == !=")


def _pairs(node: ast.Compare) -> Iterator[tuple[ast.expr, type, ast.expr]]:
    return zip([node.left, *node.comparators], map(type, node.ops), node.comparators, strict=False)


def _text(node: ast.expr) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None
