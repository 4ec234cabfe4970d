import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
LAYERS = ["protocol", "scenarios", "entities", "learner", "federate"]


def imported_layers(file):
    package = file.relative_to(ROOT).parts[:-1]
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            assert not {alias.name.split(".")[0] for alias in node.names} & {"safsim", *LAYERS}, file
        elif isinstance(node, ast.ImportFrom):
            module = node.module.split(".") if node.module else []
            if node.level:
                target = [*package[: len(package) - node.level + 1], *module]
                yield from target[:1] or [alias.name for alias in node.names]
            else:
                assert module[0] not in {"safsim", *LAYERS}, f"{file} should import relatively"


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_from_those_before_it(layer):
    allowed = set(LAYERS[: LAYERS.index(layer) + 1])
    for file in (ROOT / layer).rglob("*.py"):
        assert set(imported_layers(file)) <= allowed, file
