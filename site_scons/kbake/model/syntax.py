"""Turns the text of an expression into a tree.

Python's parser reads the text; only the forms listed here get past `_convert`.
"""

from __future__ import annotations

import ast
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from kbake.model.errors import KbakeError, brief, suggest

Datum = int | str | tuple["Datum", ...] | None
"""What an expression can give. A boolean is an `int`, and a list is a tuple."""


class Constant(NamedTuple):
    value: Datum


class Name(str):
    """A parameter, a problem field, a `let`, `num_cu`, or a dotted name such as `arch.name`."""


class Operation(NamedTuple):
    operator: str
    """An operator or function as it is written, or "list", "is None" or "if" (test, then, else)."""
    operands: tuple[Node, ...]


Node = Constant | Name | Operation
"""Trees can be compared and hashed, and nodes of two kinds are never equal."""

MAX_LENGTH = 4096
MAX_DEPTH = 64
MAX_NODES = 10_000
INT_RANGE = range(-(2**63), 2**63)

# Function: (fewest, most) arguments.
FUNCTIONS = {
    "min": (1, 64), "max": (1, 64), "abs": (1, 1), "ceil_div": (2, 2), "startswith": (2, 2), "str": (1, 1),
    "repr": (1, 1), "next_power_of_2": (1, 1),
}  # fmt: skip
_OPERATORS: dict[type, str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.FloorDiv: "//", ast.Mod: "%", ast.BitAnd: "&",
    ast.BitOr: "|", ast.LShift: "<<", ast.RShift: ">>", ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<",
    ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.In: "in", ast.NotIn: "not in",
}  # fmt: skip


def parse(text: str) -> Node:
    if len(text) > MAX_LENGTH:
        raise KbakeError(f"{brief(text)} is over {MAX_LENGTH} characters; split it with `let`")
    try:
        return _convert(_python_tree(text), 0, iter(range(MAX_NODES)))
    except (SyntaxError, ValueError) as error:
        raise KbakeError(f"cannot read {brief(text)}: {_advice(text, error)}") from None
    except (RecursionError, MemoryError):
        raise KbakeError(f"{brief(text)} nests over {MAX_DEPTH} deep; simplify it") from None


def portable(text: str) -> str:
    """Respells a valid expression that a reader could not follow without Unicode's names or its normal forms."""
    if "\\N{" not in text and unicodedata.is_normalized("NFKC", text):
        return text
    respelt = ast.unparse(_python_tree(text))
    return respelt if len(respelt) <= MAX_LENGTH else text


def operands(node: Node) -> tuple[Node, ...]:
    return node.operands if isinstance(node, Operation) else ()


def _python_tree(text: str) -> ast.expr:
    return ast.parse(text.strip().replace("\n", " "), mode="eval").body


def _advice(text: str, error: Exception) -> str:
    if "${" in text:
        return "this field is already an expression; drop the ${ }"
    if text.count("(") != text.count(")"):
        return "the brackets do not match; in a YAML [list], put quotes round an item that has a comma"
    if "&&" in text or "||" in text:
        return "write `and` and `or`"
    return error.msg if isinstance(error, SyntaxError) else str(error)


def _convert(tree: ast.expr, depth: int, budget: Iterator[int]) -> Node:
    if depth > MAX_DEPTH or next(budget, None) is None:
        raise ValueError(f"it nests over {MAX_DEPTH} deep or has over {MAX_NODES} terms; simplify it")

    def apply(operator: str, *children: ast.expr) -> Node:
        return Operation(operator, tuple(_convert(child, depth + 1, budget) for child in children))

    def compare(left: ast.expr, operator: ast.cmpop, right: ast.expr) -> Node:
        if type(operator) in _OPERATORS:
            return apply(_OPERATORS[type(operator)], left, right)
        if not (isinstance(right, ast.Constant) and right.value is None):
            raise ValueError("`is` compares only with None; use ==")
        test = apply("is None", left)
        return test if isinstance(operator, ast.Is) else Operation("not", (test,))

    match tree:
        case ast.UnaryOp(ast.USub(), ast.Constant(int(number))) if -number in INT_RANGE:
            return Constant(-number)
        case ast.Constant(int(number)) if number not in INT_RANGE:
            raise ValueError("the number does not fit in 64 bits")
        case ast.Constant(str(text)) if any("\ud800" <= character <= "\udfff" for character in text):
            raise ValueError("it escapes half of a character; write the character itself")
        case ast.Constant(int() | str() | None as value):
            return Constant(value)
        case ast.Name("true" | "false" as word):
            return Constant(word == "true")
        case ast.Name(name):
            return Name(name)
        case ast.Attribute(ast.Name(owner), attribute):
            return Name(f"{owner}.{attribute}")
        case ast.List(items) | ast.Tuple(items):
            return apply("list", *items)
        case ast.UnaryOp(ast.Not(), operand):
            return apply("not", operand)
        case ast.UnaryOp(ast.USub(), operand):
            return apply("-", ast.Constant(0), operand)
        case ast.BoolOp(operator, values):
            return apply("and" if isinstance(operator, ast.And) else "or", *values)
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            return apply(_OPERATORS[type(operator)], left, right)
        case ast.BinOp(_, ast.Div(), _):
            raise ValueError("there are no fractions; use // or ceil_div")
        case ast.Compare(left, operators, rights):
            tests = [compare(*each) for each in zip([left, *rights], operators, rights, strict=False)]
            return tests[0] if len(tests) == 1 else Operation("and", tuple(tests))
        case ast.IfExp(test, body, otherwise):
            return apply("if", test, body, otherwise)
        case ast.Call(ast.Attribute(owner, "startswith"), [prefix], []):
            return apply("startswith", owner, prefix)
        case ast.Call(ast.Name(function), arguments, []):
            if function not in FUNCTIONS:
                raise ValueError(f"unknown function {function!r}; {suggest(function, FUNCTIONS)}")
            fewest, most = FUNCTIONS[function]
            if not fewest <= len(arguments) <= most:
                count = fewest if fewest == most else f"{fewest} to {most}"
                raise ValueError(f"{function} takes {count} arguments, not {len(arguments)}")
            return apply(function, *arguments)
    raise ValueError(
        f"{brief(ast.unparse(tree))} is not allowed; expressions have integers, strings, lists, "
        f"+ - * // % & | << >>, comparisons, and/or/not, conditionals and {', '.join(FUNCTIONS)}"
    )
