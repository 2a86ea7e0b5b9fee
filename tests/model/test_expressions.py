import random

import pytest

from kbake import KbakeError
from kbake.model.expression import Expression, Scope, Unknown, truth
from kbake.model.lets import check_cost


def value(text, lets=None, **values):
    return Expression(text).value(Scope({name: Expression(let) for name, let in (lets or {}).items()}, values))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-7 // 2", -4), ("-7 % 4", 1), ("ceil_div(7, 2)", 4), ("ceil_div(-7, 2)", -3), ("1 << 62 >> 61 | 4 & 5", 6),
        ("min(3, 1, 2) + max([4, 9]) + abs(-1)", 11), ("1 < 2 <= 2 != 3", True),
        ("'a' in ['a'] and 3 not in (1, 2)", True),
        ("startswith('gfx90a', 'gfx9') and 'gfx90a'.startswith('gfx9')", True), ("None is None", True),
        ("0 or 'x' + 'y'", "xy"), ("1 if false else 2", 2), ("0 and 1 // 0", 0), ("-9223372036854775808", -(2**63)),
    ],
)  # fmt: skip
def test_values(text, expected):
    assert value(text) == expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("__import__('os')", "unknown function"), ("a.b.c", "not allowed"), ("'x'.join(a)", "not allowed"),
        ("[a for a in b]", "not allowed"), ("lambda: 1", "not allowed"), ("a[0]", "not allowed"),
        ("2 ** 99", "not allowed"),
        ("1.5", "not allowed"), ("f'{a}'", "not allowed"), ("a / 2", "use //"), ("a && b", "write `and`"),
        ("ceil_div(m", "put quotes"), ("ceil_div(1)", "takes 2"), ("a is 1", "use =="), ("${a}", "drop the"),
        ("1 // 0", "'1 // 0': division by zero"), ("9223372036854775807 + 1", "64 bits"), ("1 << 64", "shift"),
        ("'a' * 99", "not an integer"), ("'a' % 1", "not an integer"), ("1 < 'a'", "not supported"),
        ("min([])", "not an"),
        ("1+" * 3000 + "1", "4096 characters"), ("-" * 3000 + "1", "deep"), ("(" * 1000 + ")" * 1000, "nested"),
        ("(1 < " * 40 + "1" + " < 1)" * 40, "terms"),
    ],
    ids=lambda each: each[:30],
)  # fmt: skip
def test_refusals(text, words):
    with pytest.raises(KbakeError) as raised:
        value(text)
    assert words in str(raised.value)


def test_a_let_is_evaluated_only_when_used():
    assert value("safe if n == 0 else unsafe", {"safe": "1", "unsafe": "8 // n"}, n=0) == 1


def test_lets_can_neither_loop_nor_explode():
    doubling = {f"a{n}": Expression(f"a{n + 1} + a{n + 1}") for n in range(60)}
    with pytest.raises(KbakeError, match="10000 terms"):
        check_cost(Expression("a0"), doubling)
    with pytest.raises(KbakeError, match="a -> b -> a"):
        check_cost(Expression("a"), {"a": Expression("b"), "b": Expression("a + 1")})


def random_text(chance, depth):
    if not depth:
        return chance.choice(["a", "b", "c", "0", "1", "3", "-2"])
    x, y, z = (random_text(chance, chance.randrange(depth)) for _ in range(3))
    operator = chance.choice(["+", "-", "*", "//", "%", "&", "|", "<", "==", "and", "or", "and", "or"])
    return chance.choice([f"({x} {operator} {y})"] * 4 + [f"({x} if {y} else {z})", f"(not {x})", f"min({x}, {y})"])


def test_random_expressions_agree_with_python_and_what_is_decided_early_stays_true():
    chance, decided = random.Random(1), 0
    for _ in range(3000):
        text, values = random_text(chance, 4), {name: chance.randint(-3, 3) for name in "abc"}
        try:
            expected = eval(text, {}, values)
        except ZeroDivisionError:
            with pytest.raises(KbakeError):
                value(text, **values)
            continue
        assert value(text, **values) == expected, text
        early = value(text, a=values["a"])
        assert truth(early) in (None, bool(expected)), text
        assert isinstance(early, Unknown) or early == expected, text
        decided += truth(early) is not None
    assert decided > 500


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("'-DT=' + str(8 * n)", "-DT=-16"),
        ("str(n < 0)", "1"),
        ("str('auto')", "auto"),
        ("repr(n < 0) + repr(n) + repr('1') + repr(None)", "True-2'1'None"),
    ],
)
def test_str_writes_a_value_as_a_placeholder_does(text, expected):
    assert value(text, n=-2) == expected


@pytest.mark.parametrize("text", ["str(None)", "str([1])"])
def test_str_refuses_what_a_placeholder_cannot_write(text):
    with pytest.raises(KbakeError, match="neither an integer nor text"):
        value(text)
