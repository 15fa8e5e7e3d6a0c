"""Tidying a built graph: unused nodes go, linear layers merge, and tensors get their names."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, TypeGuard

from hls4ml_flow.network.graph import INPUT, Dense, Loop, Node

_TENSOR_FIELDS = ("name", "source", "operand", "item", "output", "next", "initial")
_MAX_NAME_LENGTH = 40
_RESERVED = re.compile(
    "input|output|and|asm|auto|bool|break|case|catch|char|class|const|continue|default|delete|do|"
    "double|else|enum|explicit|export|extern|false|float|for|friend|goto|if|inline|int|long|"
    "mutable|namespace|new|not|operator|or|private|protected|public|register|restrict|return|"
    "short|signed|sizeof|static|struct|switch|template|this|throw|true|try|typedef|typename|union|"
    "unsigned|using|virtual|void|volatile|while|xor",
    re.IGNORECASE,
)


def tidy(
    nodes: Sequence[Node], outputs: Sequence[str], labels: Mapping[str, str]
) -> tuple[tuple[Node, ...], dict[str, str]]:
    """The nodes behind `outputs`, named after their labels, and each tensor's new name."""
    nodes = _merge_linear(needed(nodes, outputs), outputs)
    keys = [key for node in nodes for key in _written(node)]
    unique = identifiers([labels[key] for key in keys])
    names = {INPUT: INPUT} | dict(zip(keys, unique, strict=True))
    return tuple(renamed(node, names) for node in nodes), names


def identifiers(labels: Sequence[str]) -> list[str]:
    """C identifiers that resemble the labels, and differ from each other in any letter case."""
    names, taken = [], set()
    for label in labels:
        stem = "_".join(re.findall("[A-Za-z0-9]+", label))[-_MAX_NAME_LENGTH:].lstrip("_")
        if not stem[:1].isalpha() or _RESERVED.fullmatch(stem):
            stem = f"layer_{stem}".rstrip("_")
        name, count = stem, 1
        while name.lower() in taken:
            count += 1
            name = f"{stem}_{count}"
        taken.add(name.lower())
        names.append(name)
    return names


def _written(node: Node) -> list[str]:
    return [node.name, *node.inner_names()] if isinstance(node, Loop) else [node.name]


def renamed(record: Any, names: Mapping[str, str]) -> Any:
    changes: dict[str, Any] = {}
    for field, value in record:
        if field in _TENSOR_FIELDS and value:
            changes[field] = names[value]
        elif field == "others":
            changes[field] = tuple(names[key] for key in value)
        elif field in {"states", "cell"}:
            changes[field] = tuple(renamed(inner, names) for inner in value)
    return record.replace(**changes)


def needed(nodes: Sequence[Node], outputs: Sequence[str]) -> list[Node]:
    wanted, kept = set(outputs), []
    for node in reversed(nodes):
        if not wanted.isdisjoint(_written(node)):
            wanted.update(node.reads())
            kept.append(node)
    return kept[::-1]


def _is_ordinary(node: Node | None) -> TypeGuard[Dense]:
    return isinstance(node, Dense) and node.patches is None and not node.exact


def _merge_linear(nodes: Sequence[Node], outputs: Sequence[str]) -> list[Node]:
    """Multiply out consecutive Dense nodes, unless the tensor between them is a bottleneck."""
    readers = Counter([*outputs, *(tensor for node in nodes for tensor in node.reads())])
    merged: dict[str, Node] = {}
    for node in nodes:
        first = merged.get(node.source)
        if _is_ordinary(node) and _is_ordinary(first) and readers[first.name] == 1:
            (inputs, between), width = first.weights.shape, len(node.bias)
            if between >= min(inputs, width) and not first.grid:
                del merged[first.name]
                node = node.replace(
                    source=first.source,
                    weights=first.weights @ node.weights,
                    bias=first.bias @ node.weights + node.bias,
                )
        merged[node.name] = node
    return list(merged.values())
