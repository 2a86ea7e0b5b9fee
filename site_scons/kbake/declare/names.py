"""The names of one solver, and the checks that an expression uses them rightly."""

import keyword
from collections.abc import Iterable, Sequence

from kbake.declare.document import Document, Keys
from kbake.declare.template import Template
from kbake.model.arch import ATTRIBUTES
from kbake.model.domain import Domain
from kbake.model.errors import KbakeError, Mistakes, brief, suggest
from kbake.model.expression import Expression, ExpressionError, Scope, evaluator, truth
from kbake.model.lets import check_cost, reads
from kbake.model.syntax import Constant, Name, Node, Operation, operands

_ORDERINGS = ("<", "<=", ">", ">=", "min", "max")
_RESERVED = ("arch", "num_cu", "time_ms", "true", "false", *keyword.kwlist)


class Names:
    """A faulty expression is recorded in `mistakes` and replaced, so that the others are checked too."""

    def __init__(
        self, document: Document, problem: Sequence[Domain], params: Sequence[Domain], mistakes: Mistakes
    ) -> None:
        self.document = document
        self._mistakes = mistakes
        self._params = [name for param in params for name in (param.name, *param.columns)]
        self.compiler_chooses = document.top["default"].data == "compiler"
        self._check_distinct()
        texts = {name: field.text() for name, field in document.top["let"].pairs().items()}
        self.known = [*(field.name for field in problem), *self._params, *texts, "num_cu"]
        self.known += [f"arch.{attribute}" for attribute in ATTRIBUTES]
        self.lets: dict[str, Expression] = {}
        self.lets = {name: self.expression(text, ("let", name)) for name, text in texts.items()}
        for name, let in self.lets.items():
            self.lets[name] = self._or_zero(let.text, ("let", name))

    def refuse(self, keys: Keys, message: str) -> None:
        self._mistakes.add(f"{self.document.place(*keys)}: {message}")

    def expression(self, value: object, keys: Keys) -> Expression:
        return self._or_zero(str(value), keys)

    def template(self, text: str, keys: Keys, kind: type[Template] = Template) -> Template:
        return self.template_at(text, self.document.place(*keys), kind)

    def template_at(self, text: str, place: str, kind: type[Template] = Template) -> Template:
        with self._mistakes.at(place):
            return kind(text, self._parse)
        return Template("", self._parse)

    def condition(self, value: object, keys: Keys) -> Expression:
        """An expression that is decided before there is a config."""
        expression = self.expression(value, keys)
        if used := self.params_behind([expression]):
            self.refuse(keys, f"{brief(expression.text)} uses the parameter {used[0]!r}; move that to `valid`")
        return expression

    def guarded(self, value: object, keys: Keys) -> Expression:
        """An expression that is evaluated for the compiler's own config too."""
        expression = self.expression(value, keys)
        self.check_guard(expression, keys)
        return expression

    def check_guard(self, expression: Expression, keys: Keys) -> None:
        if not self.compiler_chooses:
            return
        if name := self._unguarded(expression.tree, Scope(self.lets, dict.fromkeys(self._params))):
            self.refuse(
                keys,
                f"{brief(expression.text)} uses {name!r}, which is None under `default: compiler`; "
                f"guard it, as in `64 if {name} is None else {name}`",
            )

    def params_behind(self, expressions: Iterable[Expression]) -> list[str]:
        return sorted(reads(expressions, self.lets).intersection(self._params))

    def _or_zero(self, text: str, keys: Keys) -> Expression:
        with self._mistakes.at(self.document.place(*keys)):
            return self._parse(text)
        return Expression("0")

    def _parse(self, text: str) -> Expression:
        expression = Expression(text.strip())
        for name in sorted(expression.names.difference(self.known)):
            raise KbakeError(f"unknown name {name!r} in {brief(text)}; {suggest(name, self.known)}")
        check_cost(expression, self.lets)
        if self._orders_arch_name(expression.tree):
            raise KbakeError(
                f"{brief(text)} puts arch.name in order, but as text 'sm_120' comes before 'sm_80'; "
                "compare a number, as in `arch.capability >= 80` or `arch.major >= 11`"
            )
        return expression

    def _orders_arch_name(self, node: Node) -> bool:
        if isinstance(node, Operation) and node.operator in _ORDERINGS and self._holds_arch_name(node.operands):
            return True
        return any(map(self._orders_arch_name, operands(node)))

    def _holds_arch_name(self, nodes: Iterable[Node]) -> bool:
        """Whether the name of the arch can be all or part of the value of one of the nodes."""
        for node in nodes:
            match node:
                case Name() if node in self.lets:
                    parts: Iterable[Node] = [self.lets[node].tree]
                case Operation("if", (_, *parts)) | Operation("+" | "str" | "repr" | "list" | "and" | "or", parts):
                    pass
                case _:
                    parts = ()
            if node == "arch.name" or self._holds_arch_name(parts):
                return True
        return False

    def _check_distinct(self) -> None:
        seen: dict[str, str] = {}
        for section in ("problem", "params", "let"):
            for name in self.document.top[section].pairs():
                if name in _RESERVED:
                    self.refuse((section, name), f"{name!r} is a reserved word; choose another name")
                elif seen.setdefault(name, section) != section:
                    self.refuse((section, name), f"{name!r} is also under `{seen[name]}`; rename one")

    def _unguarded(self, node: Node, scope: Scope) -> str | None:
        """A parameter that evaluation could reach other than through `is None`."""
        if isinstance(node, Constant):
            return None
        if isinstance(node, Name):
            if node in self.lets:
                return self._unguarded(self.lets[node].tree, scope)
            return node if node in self._params else None
        operator, reached = node
        if operator == "is None":
            (tested,) = reached
            while isinstance(tested, Name) and tested in self.lets:
                tested = self.lets[tested].tree
            reached = () if isinstance(tested, Name) else (tested,)
        elif operator == "if":
            test, then, otherwise = reached
            if (holds := _truth(test, scope)) is not None:
                reached = (test, then if holds else otherwise)
        for operand in reached:
            if name := self._unguarded(operand, scope):
                return name
            if operator in ("and", "or") and _truth(operand, scope) is (operator == "or"):
                break
        return None


def _truth(node: Node, scope: Scope) -> bool | None:
    try:
        return truth(evaluator(node)(scope))
    except (ArithmeticError, TypeError, ExpressionError):
        return None
