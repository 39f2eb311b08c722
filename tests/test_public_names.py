import ast
import inspect

import pytest

import achaos


def test_every_public_name_loads_and_type_checkers_are_told_of_it():
    tree = ast.parse(inspect.getsource(achaos))
    imported = {
        alias.asname or alias.name: (node.module, alias.name)
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom) and node.module.startswith("achaos")
        for alias in node.names
    }
    assert sorted(imported) == sorted(achaos.__all__)
    for name, (module, original) in imported.items():
        assert getattr(achaos, name) is getattr(__import__(module, fromlist=[original]), original)


def test_a_misspelled_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="tol"):
        achaos.tol  # noqa: B018
