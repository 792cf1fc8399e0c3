import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from synth.common.errors import InputError
from synth.common.yaml_io import format_yaml, parse_override, parse_yaml
from synth.scenario import Scenario


def load_scenario(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "scenario.yaml"
    path.write_text(text, encoding=encoding)
    return Scenario.load(path)


@pytest.mark.parametrize(
    "name", ["00731", "2.50", "08:15", "1e3", "0x1F", "1_000", "+7", "no", "2023-02-29", "=", "-_"]
)
def test_names_keep_their_source_text(tmp_path, name):
    text = f"steps: 5\nnodes:\n- name: {name}\n- name: b\nedges:\n- source: {name}\n  target: b\n"
    scenario = load_scenario(tmp_path, text)
    assert (scenario.nodes[0].name, scenario.edges[0].source) == (name, name)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_numbers_are_decimal_builtins(tmp_path, encoding):
    text = "steps: 020\nnodes: [{name: a}, {name: b, hidden: yes}]\n"
    scenario = load_scenario(tmp_path, text + "edges: [{source: a, target: b, lag: 011, weight: 5e-1}]", encoding)
    edge = scenario.edges[0]
    assert [str(number) for number in (scenario.steps, edge.lag, edge.weight)] == ["20", "11.0", "0.5"]
    assert scenario.nodes[1].hidden is True


def test_merge_keys_can_be_overridden():
    assert parse_yaml("a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}", "text")["b"] == {"x": 1, "y": 3}


EXPONENTIAL_ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
ALIAS_CHAIN = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: 2\na: 3", r"line 3: duplicate key 'a' \(first on line 1\)"),
        ("a: &a {x: 1}\nb: {<<: *a, y: 2, y: 3}", "duplicate key 'y'"),
        (EXPONENTIAL_ALIASES, "limit of 1,000,000 values"),
        (ALIAS_CHAIN, "limit of 50 levels"),
        ("a: &a [*a]", "limit of 50 levels"),
        ("a: " + "[" * 100, "limit of 50 levels"),
        ("a: !!python/object/apply:os.getcwd []", "could not determine a constructor"),
        ("a: !!bool maybe", "invalid YAML"),
        ("a: [1\nb: 2", "line 2"),
        (b"a: \xfc", "invalid YAML"),
    ],
    ids=range(10),
)
def test_invalid_document_raises_with_cause(text, message):
    with pytest.raises(InputError, match=message):
        parse_yaml(text, "text")


def test_override_is_nested_and_parsed_as_yaml():
    assert parse_override("a.b={c: 1e-3, d: [010, null]}") == {"a": {"b": {"c": 0.001, "d": [10, None]}}}
    with pytest.raises(InputError, match="key=value"):
        parse_override("a.b")


SCALARS = st.text("01.:e-_xonul ='ü\n", max_size=6) | st.integers() | st.floats(allow_nan=False) | st.booleans()


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.dictionaries(st.text("abc01", min_size=1), SCALARS | st.lists(SCALARS, max_size=3), max_size=4))
def test_format_then_parse_round_trips(data):
    parsed = parse_yaml(format_yaml(data), "text")
    assert list(parsed.items()) == list(data.items())
