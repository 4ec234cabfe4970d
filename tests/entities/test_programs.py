import platform
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safsim.entities.programs import expression
from safsim.entities.programs.assembler import assemble
from safsim.entities.programs.expression import parse, text_of
from safsim.entities.programs.interpreter import assembly
from safsim.entities.programs.lanes import NO_DRAWS, decide_lanes
from safsim.learner.gencl.simplify import as_condition, simplified
from safsim.protocol.observation import COLUMNS

f32 = np.float32
# Written apart from the product's primitives, from what the manual says of them.
REFERENCE = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": lambda a, b: a / np.where(np.abs(b) > f32(0.001), b, f32(0.001)),
    "min": lambda a, b: np.where(a < b, a, b),
    "max": lambda a, b: np.where(a > b, a, b),
    "less": lambda a, b: f32(a < b),
    "negate": np.negative,
    "abs": np.abs,
    "square": np.square,
    "sqrt": lambda a: np.sqrt(np.where(a > 0, a, f32(0))),
    "select": lambda condition, a, b: np.where(condition > 0, a, b),
}
ARITY = dict.fromkeys(REFERENCE, 2) | dict.fromkeys(("negate", "abs", "square", "sqrt"), 1) | {"select": 3}
NAMES = [f"observed_{column}" for column in COLUMNS[:4]]
AWKWARD = f32([0, -0.0, 1e-42, 1e38, -1e38, np.inf, -np.inf, np.nan, 0.001, 1])


def programs(functions=tuple(REFERENCE), largest=1024.0):
    leaves = st.sampled_from(NAMES) | st.floats(-largest, largest, width=32, allow_subnormal=False).map(
        lambda x: x + 0.0
    )
    return st.recursive(
        leaves,
        lambda inner: st.one_of(st.tuples(st.just(name), *[inner] * ARITY[name]) for name in functions),
        max_leaves=25,
    )


def reference(program, inputs):
    if isinstance(program, tuple):
        return REFERENCE[program[0]](*(reference(operand, inputs) for operand in program[1:]))
    return inputs[NAMES.index(program)] if isinstance(program, str) else np.full(inputs.shape[1], program, f32)


def machine(program, inputs):
    assembled = assemble({"commanded_acceleration": program}, ("commanded_acceleration",))
    lanes = inputs.shape[1]
    actions = np.zeros((1, lanes), f32)
    decide_lanes(*assembled.layout, inputs, NO_DRAWS, np.zeros((0, lanes), f32), actions, 0, lanes)
    return actions[0]


@settings(max_examples=400)
@given(programs())
def test_the_machine_agrees_with_a_plain_interpreter_to_the_bit(program):
    random = np.random.default_rng(0)
    inputs = f32(random.normal(0, 10, (len(COLUMNS), 150)))
    inputs[:, 100:] = random.choice(AWKWARD, (len(COLUMNS), 50))
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(machine(program, inputs), reference(program, inputs))


REMEMBERED = ("commanded_acceleration", "yaw_rate", "a", "b", "c")


@st.composite
def listings(draw):
    """Each name reads the inputs, the names after it, and anything's value one step ago."""
    earlier = [f"previous_{name}" for name in (*REMEMBERED, NAMES[0])]
    listing, functions = {}, ("add", "subtract", "multiply", "negate", "select")
    for at, name in enumerate(REMEMBERED):
        leaves = st.sampled_from([*earlier, *REMEMBERED[at + 1 :], *NAMES[:2], 1.0, 0.5])
        listing[name] = draw(
            st.recursive(
                leaves,
                lambda inner: st.one_of(st.tuples(st.just(each), *[inner] * ARITY[each]) for each in functions),
                max_leaves=4,
            )
        )
    return listing


def reference_step(listing, inputs, before):
    def value(node):
        if isinstance(node, tuple):
            return REFERENCE[node[0]](*map(value, node[1:]))
        if str(node).startswith("previous_"):
            return before.get(node.removeprefix("previous_"), np.zeros(inputs.shape[1], f32))
        return value(listing[node]) if node in listing else reference(node, inputs)

    return {name: value(name) for name in (*listing, *NAMES)}


@settings(max_examples=300)
@given(listings())
def test_memory_holds_each_value_of_one_step_ago(listing):
    program, expected = assemble(listing, REMEMBERED[:2]), {}
    memory, actions = np.zeros((len(program.memory), 3), f32), np.zeros((2, 3), f32)
    for inputs in f32(np.random.default_rng(0).normal(0, 1, (5, len(COLUMNS), 3))):
        decide_lanes(*program.layout, inputs, NO_DRAWS, memory, actions, 0, 3)
        with np.errstate(all="ignore"):
            expected = reference_step(listing, inputs, expected)
        np.testing.assert_array_equal(actions, [expected[name] for name in REMEMBERED[:2]])


@settings(max_examples=300)
@given(programs())
def test_text_parses_back_to_the_same_program(program):
    assert parse(text_of(program)) == program


@settings(max_examples=300)
@given(programs(("add", "subtract", "multiply", "min", "max", "square"), largest=4.0))
def test_simplifying_keeps_the_value_and_never_grows(program):
    inputs = np.random.default_rng(0).uniform(-1, 1, (4, 50))
    with np.errstate(all="ignore"):
        before, after = reference(program, inputs), reference(simplified(program), inputs)
    assert expression.size_of(simplified(program)) <= expression.size_of(program)
    np.testing.assert_allclose(after, before, rtol=1e-3, atol=1e-3 * max(1, np.abs(before).max()))


@pytest.mark.parametrize(
    ("rule", "short"),
    [
        ("1 + speed - 3 + 2 * speed", "3 * speed - 2"),
        ("min(speed, speed) * (sqrt(4) / 4)", "0.5 * speed"),
        ("2 * speed + 2 * lead_gap", "2 * (speed + lead_gap)"),
    ],
)
def test_simplifying_collects_terms(rule, short):
    assert text_of(simplified(parse(rule))) == short


def test_a_switch_is_written_as_a_comparison():
    assert text_of(as_condition(parse("5 - 2 * braking_to_stop"))) == "braking_to_stop < 2.5"
    assert text_of(as_condition(parse("time_to_light - 3"))) == "3 < time_to_light"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("__import__('os').system('true')", "may hold only"),
        ("speed ** 2", "may hold only"),
        ("sqr(speed)", "did you mean 'sqrt'"),
        ("min(speed)", "takes 2 values, not 1"),
        ("1e999", "beyond the limit"),
        ("speed +", "cannot be read"),
        ("abs(" * 60 + "speed" + ")" * 60, "nested deeper"),
        ("(" * 1500 + "1" + ")" * 1500, "cannot be read"),
        ("1+" * 5000 + "1", "longer than"),
    ],
)
def test_a_bad_rule_is_refused_with_its_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        parse(text)


@given(st.text(max_size=60) | st.text("0123456789e.+-*/()<>, speedmin", max_size=40))
def test_any_text_parses_or_raises_value_error(text):
    try:
        program = parse(text)
    except ValueError as error:
        assert str(error)
    else:
        assert parse(text_of(program)) == program


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="it reads x86 assembly")
def test_the_interpreter_is_made_of_vector_instructions():
    text = assembly()
    for operation in ("add", "sub", "mul", "div", "min", "max", "sqrt"):
        assert re.search(rf"\bv?{operation}ps\b", text), operation
