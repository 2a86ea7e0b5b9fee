"""The solver behind a list of kernels that a library has named."""

from kbake.model.domain import Domain
from kbake.model.expression import Expression
from kbake.model.solver import Launch, Rule, Solver


def listed_solver(name: str, fields: tuple[str, ...]) -> Solver:
    """To selection, each kernel is a problem whose fields of text are compiled in."""
    always, zero = Expression("True"), Expression("0")
    launch = Launch(always, tuple(map(Expression, fields)), (), (), (), zero)
    problem = tuple(Domain(field, "str") for field in fields)
    return Solver(name, problem, (), {}, always, (), (Rule(always, ()),), zero, (launch,))
