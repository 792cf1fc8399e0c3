"""YAML 1.2 input and output, with duplicate-key detection and limits on aliases and nesting."""

from io import StringIO
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode
from ruamel.yaml.representer import SafeRepresenter

from synth.common.errors import InputError

MAX_DEPTH = 50
MAX_ALIASED_VALUES = 1_000_000
_DEPTH_MESSAGE = f"nesting exceeds the limit of {MAX_DEPTH} levels"


class _SourceText:
    """Mixin for a number whose `str` is its source text, so a string field receives `007` or `1.10` unchanged."""

    source_text: str

    def __str__(self) -> str:
        return self.source_text


class _SourceInt(_SourceText, int):
    pass


class _SourceFloat(_SourceText, float):
    pass


class _Constructor(SafeConstructor):
    """The YAML 1.2 core schema: no timestamps, and numbers that keep their source text."""

    def construct_number(self, node: ScalarNode) -> int | float | str:
        is_integer = str(node.tag).endswith("int")
        try:
            number = self.construct_yaml_int(node) if is_integer else self.construct_yaml_float(node)
        except ValueError, IndexError:  # ruamel.yaml resolves text such as "-_" as a number
            return node.value
        if str(number) == node.value:
            return number
        source_number = _SourceInt(number) if is_integer else _SourceFloat(number)
        source_number.source_text = node.value
        return source_number


class _Representer(SafeRepresenter):
    def ignore_aliases(self, data: object) -> bool:
        return True


for _tag in ("int", "float"):
    _Constructor.add_constructor(f"tag:yaml.org,2002:{_tag}", _Constructor.construct_number)
for _tag in ("timestamp", "value"):
    _Constructor.add_constructor(f"tag:yaml.org,2002:{_tag}", _Constructor.construct_yaml_str)
_Representer.add_representer(_SourceInt, lambda representer, number: representer.represent_int(int(number)))
_Representer.add_representer(_SourceFloat, lambda representer, number: representer.represent_float(float(number)))


class _Extent(NamedTuple):
    value_count: int
    depth: int


class _DocumentValidator:
    """Checks a composed document before its aliases are expanded, visiting each node once."""

    def __init__(self) -> None:
        self.extents: dict[int, _Extent] = {}
        self.aliased_value_count = 0

    def validate_node(self, node: Node, depth: int = 1) -> _Extent:
        """Return the expanded size of `node`, or raise MarkedYAMLError for a duplicate key or an exceeded limit."""
        extent = self.extents.get(id(node))
        if depth + (extent.depth if extent else 0) > MAX_DEPTH:
            raise MarkedYAMLError(problem=_DEPTH_MESSAGE, problem_mark=node.start_mark)
        if extent is not None:
            self.aliased_value_count += extent.value_count
            if self.aliased_value_count > MAX_ALIASED_VALUES:
                problem = f"aliases expand past the limit of {MAX_ALIASED_VALUES:,} values"
                raise MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
            return extent

        if isinstance(node, ScalarNode):
            extent = _Extent(value_count=1 + len(node.value) // 100, depth=0)
        else:
            children = node.value
            if isinstance(node, MappingNode):
                self._check_unique_keys(node)
                children = [child for pair in node.value for child in pair]
            child_extents = [self.validate_node(child, depth + 1) for child in children]
            extent = _Extent(
                value_count=1 + sum(child.value_count for child in child_extents),
                depth=1 + max((child.depth for child in child_extents), default=0),
            )
        self.extents[id(node)] = extent
        return extent

    @staticmethod
    def _check_unique_keys(node: MappingNode) -> None:
        # The library's own check skips any mapping that has a merge key.
        first_lines: dict[str, int] = {}
        for key, _ in node.value:
            if not isinstance(key, ScalarNode):
                raise MarkedYAMLError(problem="a key must be a scalar", problem_mark=key.start_mark)
            if key.value in first_lines:
                problem = f"duplicate key '{key.value}' (first on line {first_lines[key.value]})"
                raise MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            first_lines[key.value] = key.start_mark.line + 1


def parse_yaml(text: str | bytes, origin: str) -> Any:
    """Parse one YAML 1.2 document into dicts, lists and scalars.

    Args:
        text: The document. Bytes may be UTF-8 or UTF-16.
        origin: The name of the source in error messages.

    Raises:
        InputError: The syntax is invalid, a key is repeated, or `MAX_DEPTH` or `MAX_ALIASED_VALUES` is exceeded.
    """
    loader = YAML(typ="safe", pure=True)
    loader.Constructor = _Constructor
    loader.max_depth = MAX_DEPTH
    try:
        root = loader.compose(text)
        if root is None:
            return None
        _DocumentValidator().validate_node(root)
        return loader.constructor.construct_document(root)
    except MarkedYAMLError as error:
        problem = ", ".join(filter(None, (error.context, error.problem)))
        if isinstance(error, MaxDepthExceededError):
            problem = _DEPTH_MESSAGE
        mark = error.problem_mark or error.context_mark
        raise InputError(f"{origin}, line {mark.line + 1}: {problem}") from None
    except (YAMLError, ValueError, KeyError, AssertionError) as error:
        raise InputError(f"{origin}: invalid YAML: {str(error).splitlines()[0]}") from None


def read_yaml(path: str | Path) -> dict[str, Any]:
    """Read a YAML file whose root is a mapping.

    Raises:
        InputError: The file cannot be read, `parse_yaml` rejects it, or its root is not a mapping.
    """
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    data = parse_yaml(content, str(path))
    if not isinstance(data, dict):
        raise InputError(f"{path}: expected YAML keys and values")
    return data


def parse_override(override: str) -> dict[str, Any]:
    """Convert `section.key=value` to `{"section": {"key": value}}`, parsing the value as YAML.

    Raises:
        InputError: `override` has no `=`, or its value is invalid YAML.
    """
    key, separator, text = override.partition("=")
    if not separator:
        raise InputError(f"override '{override}': expected key=value, such as sft.steps=100")
    value = parse_yaml(text, f"override '{key}'")
    for part in reversed(key.strip().split(".")):
        value = {part: value}
    return value


def format_yaml(data: object) -> str:
    """Serialize dicts, lists, tuples and scalars as block-style YAML 1.2, keeping the key order."""
    dumper = YAML(typ="safe", pure=True)
    dumper.Representer = _Representer
    dumper.default_flow_style = False
    dumper.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    dumper.width = 1_000_000
    stream = StringIO()
    dumper.dump(data, stream)
    return stream.getvalue()
