"""Read and write YAML. Scalars are parsed as text, so that the schema decides their types."""

import re
from collections.abc import Hashable
from pathlib import PurePath
from typing import Any, override

import yaml

from scenarios.errors import InputError, add_error_prefix
from scenarios.messages import MessageLike

MAX_YAML_DEPTH = 20
MAX_YAML_VALUES = 100_000
MAX_YAML_SCALAR_LENGTH = 1_000
_MERGE_TAG = "tag:yaml.org,2002:merge"
_IMPLICIT_TAGS = ("tag:yaml.org,2002:null", _MERGE_TAG)


class _TextLoader(yaml.SafeLoader):
    """A loader that leaves scalars as text, so that `no` and `007` remain valid names.

    It also rejects duplicate keys, and documents that exceed the `MAX_YAML_*` limits.
    """

    yaml_implicit_resolvers = {  # noqa: RUF012
        first_character: [(tag, pattern) for tag, pattern in resolvers if tag in _IMPLICIT_TAGS]
        for first_character, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    yaml_constructors = yaml.SafeLoader.yaml_constructors | {
        f"tag:yaml.org,2002:{type_name}": yaml.SafeLoader.construct_yaml_str
        for type_name in ("int", "float", "bool", "timestamp")
    }

    def __init__(self, text: str | bytes) -> None:
        super().__init__(text)
        self._depth = 0
        self._value_count = 0
        self._value_count_by_node: dict[yaml.Node, int] = {}

    @override
    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        """Compose the next node, and enforce the `MAX_YAML_*` limits of depth, count and length.

        An alias counts as all the values that it expands to, since a few nested aliases can
        expand to billions.
        """
        is_alias = self.check_event(yaml.AliasEvent)
        previous_value_count = self._value_count
        self._depth += 1
        if self._depth > MAX_YAML_DEPTH:
            raise InputError(f"is nested too deeply: the limit is {MAX_YAML_DEPTH} levels.")
        node = super().compose_node(parent, index)
        self._depth -= 1
        if isinstance(node, yaml.ScalarNode) and len(node.value) > MAX_YAML_SCALAR_LENGTH:
            raise InputError(
                f"line {node.start_mark.line + 1}: a value has over "
                f"{MAX_YAML_SCALAR_LENGTH:,} characters."
            )
        # An alias inside its own anchor has no count yet. It expands infinitely.
        self._value_count += self._value_count_by_node.get(node, MAX_YAML_VALUES) if is_alias else 1
        self._value_count_by_node[node] = self._value_count - previous_value_count
        if self._value_count > MAX_YAML_VALUES:
            raise InputError(f"contains over {MAX_YAML_VALUES:,} values, with aliases expanded.")
        return node

    @override
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        if isinstance(node, yaml.MappingNode):  # An explicit `!!map` tag can be on any node.
            _check_mapping_keys(node)
        return super().construct_mapping(node, deep)


def _check_mapping_keys(node: yaml.MappingNode) -> None:
    """Reject a duplicate key, and a key that comes from a thousands separator."""
    seen_keys: set[str] = set()
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode) or key.tag == _MERGE_TAG:
            continue
        line_number = key.start_mark.line + 1
        # YAML parses `{count: 10,000}` as the keys "count" and "000".
        if re.fullmatch(r"\d00", key.value) and node.flow_style and not value.value:
            raise InputError(f"line {line_number}: write numbers without commas.")
        if key.value in seen_keys:
            raise InputError(
                f"line {line_number}: duplicate name '{key.value}'. "
                "Rename or remove one of the two."
            )
        seen_keys.add(key.value)


def parse_yaml(text: str | bytes, source: MessageLike | PurePath) -> Any:
    """Parse one YAML document, leaving every scalar other than null as text.

    Raises:
        InputError: `text` is invalid or exceeds a limit. The message starts with `source`.
    """
    with add_error_prefix(source):
        try:
            return _TextLoader(text).get_single_data()
        except yaml.MarkedYAMLError as error:
            marks = [mark for mark in (error.context_mark, error.problem_mark) if mark]
            line_range = " to ".join(dict.fromkeys(str(mark.line + 1) for mark in marks))
            raise InputError(
                f"line {line_range}: not valid YAML ({error.problem}). "
                "Check the brackets, colons and indentation (spaces, not tabs) there."
            ) from None
        except yaml.YAMLError:
            raise InputError("is not UTF-8 text. Save the file as UTF-8.") from None
        except RecursionError:  # Aliases can nest more deeply than the text does.
            raise InputError("is nested too deeply, through its aliases.") from None


def dump_yaml(data: Any, inline: bool = False) -> str:
    """Return `data` as YAML that `parse_yaml` can read. With `inline`, it is on one line."""
    text = yaml.safe_dump(
        data, sort_keys=False, allow_unicode=True, default_flow_style=inline, width=10_000
    )
    return text.removesuffix("...\n").strip() if inline else text
