"""Arithmetic that users write in a config. It is parsed, and never executed as Python."""

import ast
import math
import operator
from collections.abc import Callable, Mapping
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
FUNCTIONS = {"abs": 1, "sqrt": 1, "exp": 1, "log": 1, "sin": 1, "cos": 1, "tan": 1, "tanh": 1}
FUNCTIONS |= {"minimum": 2, "maximum": 2}  # each with its number of arguments


class Expression:
    """It raises ValueError for anything but numbers, names, arithmetic and `FUNCTIONS`.

    Attributes:
        names: The variables that it uses.
    """

    def __init__(self, text: str) -> None:
        if len(text) > LONGEST:
            raise ValueError(f"an expression may have {LONGEST} characters at most")
        self.names: set[str] = set()
        try:
            self._tree = ast.parse(" ".join(text.replace("^", "**").split()), mode="eval").body
            self._check(self._tree)
        except (SyntaxError, RecursionError) as error:
            raise ValueError(f"{text!r} is not an arithmetic expression") from error

    def __call__(self, values: Mapping[str, Any], library: ModuleType = np) -> Any:
        """`values` are arrays of `library`, which is NumPy or torch."""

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

        return value(self._tree)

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
