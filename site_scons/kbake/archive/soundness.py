"""Checks that the parts of an index agree with each other, where selection would otherwise meet a surprise.

Only a faulty writer can break these rules, since hashes guard against damage. Each check raises `ValueError`.
"""

from kbake.model.arch import ATTRIBUTES
from kbake.model.solver import Config, Solver


def check_solver(solver: Solver) -> None:
    if not solver.defaults:
        raise ValueError("the solver has no default")
    for rule in solver.defaults:
        check_config(solver, rule.config)
    if solver.reads_params([solver.applies, *(rule.when for rule in solver.defaults)]):
        raise ValueError("a parameter is read before there is a config")
    known = {"num_cu", *(f"arch.{name}" for name in ATTRIBUTES), *solver.lets}
    known.update(name for each in (*solver.problem, *solver.params) for name in (each.name, *each.columns))
    if not all(each.names <= known for each in (*solver.expressions(), *solver.lets.values())):
        raise ValueError("an expression has an unknown name")


def check_config(solver: Solver, config: Config) -> Config:
    if config and len(config) != len(solver.params):
        raise ValueError("a config does not have one value for each parameter")
    if any(
        param.instances and value not in param.instances for param, value in zip(solver.params, config, strict=False)
    ):
        raise ValueError("a config names an unknown instance")
    return config
