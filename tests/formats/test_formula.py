import numpy as np
import pytest

from tangentscope.errors import StateError
from tangentscope.formats.formula import check_formula, evaluate_formula

X = np.arange(2000) / 2000
SINE = np.sin(2 * np.pi * X)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0.5*sin(2*pi*x)", 0.5 * SINE),
        ("1 + 2*sin(2*pi*x)^2", 1 + 2 * SINE**2),
        (" u(x) = −np.sin(2·π*x)\n", -SINE),
        ("exp(-(x - 0.5)^2/0.01)", np.exp(-((X - 0.5) ** 2) / 0.01)),
        ("where(0.25 <= x < 0.5, 1, -1)", np.where((X >= 0.25) & (X < 0.5), 1, -1)),
        ("max(sin(2*pi*x), 0)", np.maximum(SINE, 0)),
        ("2^-1", np.full(2000, 0.5)),
    ],
)
def test_values(text, expected):
    state = evaluate_formula(text)
    np.testing.assert_allclose(state.values, expected, atol=1e-14)
    assert "jump" not in " ".join(state.notes)


@pytest.mark.parametrize("text", ["x", "sin(3*x)", "exp(-(x-0.2)^2/0.02)"])
def test_a_jump_at_the_seam_is_noted(text):
    assert "jump at the seam" in evaluate_formula(text).notes[-1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("2 pi x", "write products out"),
        ("sin(t)", "'t' is not allowed; a formula may use"),
        ("__import__('os')", "not allowed"),
        ("x.real", "not allowed"),
        ("[x for x in x]", "not allowed"),
        ("1j*x", "not allowed"),
        ("x # + 1", "not allowed"),
        ("x\0", "not allowed"),
        ("sin(x, x)", "takes 1"),
        ("1/x", "inf at x = 0"),
        ("sqrt(x - 1)", "nan at x = 0"),
        ("9^9^9^9", "inf"),
        ("9" * 900, "inf"),
        ("-" * 900 + "x", "nests"),
        ("(" * 400 + "x" + ")" * 400, "cannot be parsed"),
        ("[" + "-" * 900 + "x]", "not allowed"),
        ("x+" * 600 + "x", "limit is 1,000"),
    ],
    ids=lambda text: text[:20],
)
def test_refusals(text, message):
    with pytest.raises(StateError, match=message):
        evaluate_formula(text)


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("y = sin(2*pi*x)", "sin(2*pi*x)"),
        ("f(x)=x.^2.*2./3", "x**2*2/3"),
        ("u(x, 0) = x² − x³", "x**2 - x**3"),
        ("(x>0.2)&(x<0.4) | (x ≥ 0.9)", "(0.2 < x < 0.4) + (x >= 0.9)"),
    ],
)
def test_formulas_as_people_type_them(typed, plain):
    assert evaluate_formula(typed).values.tolist() == evaluate_formula(plain).values.tolist()


@pytest.mark.parametrize(
    ("typed", "cause"),
    [("0,5*x", "comma"), ("sin(0,5*x)", "comma"), ("x > 0.2 & x < 0.4", "in brackets")],
)
def test_formulas_that_would_be_misread_name_the_cause(typed, cause):
    with pytest.raises(StateError, match=cause):
        evaluate_formula(typed)


@pytest.mark.parametrize(
    ("typed", "place", "mistake"),
    [
        ("x(1-x)", 2, "a * is missing; write products out, as in x*(…)"),
        ("2pi*x", 2, "as in 2*pi"),
        ("(x+1)(x-1)", 6, "a * is missing"),
        ("1 + sin^2(x)", 5, "a power comes after the function's bracket, as in sin(x)^2"),
        ("sin x", 1, "sin needs brackets"),
        ("sinx", 1, "write sin(x)"),
        ("2*pix", 3, "write pi*x"),
        ("Sin(x)", 1, "write sin"),
        ("exp(-(x-0.5)^2", 4, "this ( is never closed"),
        ("sin(x))", 7, "this ) closes no bracket"),
        ("x^", 2, "missing after ^"),
        ("x * / 2", 5, "missing before /"),
        ("u(x) = np.sin(π*x²) + t", 23, "'t' is not allowed"),
        ("1 + max(x)", 5, "max takes 2 arguments, not 1"),
        ("10,5*x", 3, "write a decimal point"),
    ],
)
def test_a_mistake_is_named_with_its_place_in_what_was_typed(typed, place, mistake):
    with pytest.raises(StateError) as refusal:
        evaluate_formula(typed)
    assert str(refusal.value).startswith(f"at character {place} of the formula")
    assert mistake in str(refusal.value)


def test_a_coordinate_that_the_state_lacks_is_refused():
    check_formula("y = x", 1)
    check_formula("x*z", None)
    with pytest.raises(StateError, match="character 3 .* the state has only x and y"):
        check_formula("x*z", 2)
