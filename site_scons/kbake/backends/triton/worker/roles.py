"""Guesses, from how a function uses its parameters, what a call would give them."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from triton.runtime.jit import JITFunction

_TAKES_ADDRESS = re.compile(r"load|store|atomic_\w+|make_block_ptr|\w*make_tensor_descriptor|buffer_(load|store)")
_POINTER_NAME = re.compile(r"(?i).*ptrs?|ptr_.*")
_GUESSED_NUMBER, _GUESSED_MULTIPLE = 64, 512


class Roles:
    def __init__(self, function: Any, callers: tuple[Any, ...] = ()) -> None:
        self._names = [each.name for each in function.params if not each.is_constexpr]
        self._nodes = list(ast.walk(function.parse()))
        self._assigned: dict[str, list[ast.expr]] = defaultdict(list)
        self._added: dict[str, list[ast.expr]] = defaultdict(list)
        for node in self._nodes:
            match node:
                case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                    for target, value in zip(targets, values, strict=False):
                        self._assigned[ast.unparse(target)].append(value)
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                    self._assigned[name].append(value)
                case ast.AugAssign(ast.Name(name), _, value):
                    self._added[name].append(value)
        self.callees: list[Any] = []
        self.constants: dict[str, object] = {}
        """A likely value for each name that is tested, compared or used as a type."""
        self.indexes: set[str] = set()
        """The pointers whose elements become offsets, bounds or masks of bits."""
        self.tables: set[str] = set()
        """The pointers whose elements are pointers."""
        self.tuples: dict[str, int] = {}
        """The least length of each parameter that is indexed with a number."""
        addresses = [each for node in self._nodes for each in self._note(node, function, callers)]
        self.pointers = {name for each in addresses for name in self._bases(each, set())}
        self.pointers.update(filter(_POINTER_NAME.fullmatch, self._names))
        seen: set[str] = set()
        for node in (*addresses, *filter(_takes_integers, self._nodes)):
            self._note_indexes(node, seen)

    def constant(self, name: str) -> object:
        return self.constants.get(name, "tl.float32" if "dtype" in name.lower() else _GUESSED_NUMBER)

    def _note(self, node: ast.AST, function: Any, callers: tuple[Any, ...]) -> Iterable[ast.expr]:
        """Gives what the node uses as addresses."""
        match node:
            case ast.If(test) | ast.IfExp(test) | ast.UnaryOp(ast.Not(), test):
                tested = test.values if isinstance(test, ast.BoolOp) else [test]
                self.constants |= {each.id: False for each in tested if isinstance(each, ast.Name)}
            case ast.Call(ast.Attribute(_, "static_assert"), [ast.Compare(ast.BinOp(ast.Name(name), ast.Mod())), *_]):
                self.constants.setdefault(name, _GUESSED_MULTIPLE)
            case ast.Compare(ast.Name(name), [ast.Eq()], [ast.Constant(value)]):
                self.constants.setdefault(name, value)
            case ast.Call(ast.Attribute(_, "to"), [ast.Name(name)]) | ast.keyword("dtype", ast.Name(name)):
                self.constants[name] = "tl.float32"
            case ast.Call(ast.Attribute(_, "zeros"), [_, ast.Name(name)]):
                self.constants[name] = "tl.float32"
            case ast.keyword("input_precision", ast.Name(name)):
                self.constants[name] = "ieee"
            case ast.Subscript(ast.Name(name), ast.Constant(int(number))) if name in self._names:
                self.tuples[name] = max(self.tuples.get(name, 0), number + 1)
            case ast.Call(ast.Attribute(ast.Call(_, [table, *_]), "to"), [kind]) if "pointer_type" in ast.unparse(kind):
                self.tables.update(self._bases(table, set()))
            case ast.Call(ast.Attribute(_, "atomic_cas" | "atomic_xchg"), [lock, *_]):
                self.indexes.update(self._bases(lock, set()))
                return [lock]
            case ast.Call(ast.Name(name)) if name in function.arg_names:
                self.constants[name] = "tl.abs"
            case ast.Attribute(ast.Attribute(value, "dtype" | "type"), "element_ty"):
                return [value]
            case ast.Call(ast.Attribute(_, name), arguments, keywords) if _TAKES_ADDRESS.fullmatch(name):
                return arguments[:1] or [each.value for each in keywords if each.arg in ("pointer", "base", "ptr")]
            case ast.Call(ast.Name(name), arguments, keywords):
                callee = function.__globals__.get(name)
                if isinstance(callee, JITFunction) and callee not in (function, *callers):
                    self.callees.append(callee)
                    given = dict(zip(callee.arg_names, arguments, strict=False)) | {k.arg: k.value for k in keywords}
                    inner = Roles(callee, (function, *callers))
                    for key, value in given.items():
                        if key in inner.constants and isinstance(value, ast.Name):
                            self.constants.setdefault(value.id, inner.constants[key])
                        if key in inner.indexes:
                            self.indexes.update(self._bases(value, set()))
                    return [value for key, value in given.items() if key in inner.pointers]
        return ()

    def _bases(self, node: ast.expr, seen: set[str]) -> list[str]:
        """The parameters that an address may start from. Of a sum, that is the first term which has any."""
        match node:
            case ast.Name(name) if name not in seen:
                seen.add(name)
                assigned = [base for each in self._assigned[name] for base in self._bases(each, seen)]
                return [name] if name in self._names else assigned
            case ast.BinOp(left, ast.Add() | ast.Sub(), right):
                first, second = self._bases(left, seen), self._bases(right, seen)
                return second if any(map(_POINTER_NAME.fullmatch, second)) else first or second
            case ast.Subscript(value) | ast.Call(ast.Attribute(_, "advance" | "multiple_of"), [value, *_]):
                return self._bases(value, seen)
            case ast.IfExp(_, then, otherwise):
                return self._bases(then, seen) + self._bases(otherwise, seen)
        return []

    def _note_indexes(self, node: ast.AST, seen: set[str]) -> None:
        match node:
            case ast.Call(ast.Attribute(_, "load"), [address, *_]):
                self.indexes.update(self._bases(address, set()))
            case ast.Name(name) if name not in seen:
                seen.add(name)
                for each in (*self._assigned[name], *self._added[name]):
                    self._note_indexes(each, seen)
            case _:
                for child in ast.iter_child_nodes(node):
                    self._note_indexes(child, seen)


def _takes_integers(node: ast.AST) -> bool:
    if isinstance(node, ast.BinOp):
        return isinstance(node.op, ast.FloorDiv | ast.LShift | ast.RShift)
    return isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("range", "cdiv"))


def returns_value(function: Any) -> bool:
    nodes: Iterator[ast.AST] = ast.walk(function.parse())
    return any(isinstance(node, ast.Return) and node.value for node in nodes)
