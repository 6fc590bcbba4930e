"""Parse configuration files into plain data, without running them."""

import warnings
from contextlib import suppress
lazy import ast
lazy import json
lazy import tomllib

lazy import yaml

DATA_SUFFIXES = (".yml", ".yaml", ".toml", ".json", ".py")
MAX_STRING_LENGTH = 1_000_000


def parse_configuration(text: str, suffix: str) -> object:
    """Return the data in `text`, or `None` if `text` is invalid in the format of `suffix`."""
    with suppress(ValueError, SyntaxError, RecursionError, MemoryError):
        match suffix:
            case ".toml":
                return tomllib.loads(text)
            case ".json":
                return json.loads(text)
            case ".py":
                return _parse_python(text)
            case _:
                with suppress(yaml.YAMLError):
                    # `BaseLoader` constructs only strings, lists and dictionaries, and accepts any tag.
                    return yaml.load(text, yaml.BaseLoader)
    return None


def _parse_python(text: str) -> dict[object, object]:
    """Return the variables to which the module `text` assigns literals. Other expressions become `None`."""
    with warnings.catch_warnings(action="ignore"):  # Invalid escape sequences are common in TeX strings.
        module = ast.parse(text)
    variables: dict[object, object] = {}
    for statement in module.body:
        match statement:
            case ast.Assign(targets=[ast.Name(variable_name)], value=value) | ast.AnnAssign(
                ast.Name(variable_name), value=value
            ):
                variables[variable_name] = _evaluate_literal(value, variables)
            case ast.AugAssign(ast.Name(variable_name) as target, operator, value):
                variables[variable_name] = _evaluate_literal(ast.BinOp(target, operator, value), variables)
            case ast.Assign(targets=[ast.Subscript(container, ast.Constant(key))], value=value):
                if isinstance(table := _evaluate_literal(container, variables), dict):
                    table[key] = _evaluate_literal(value, variables)
            case ast.Expr(ast.Call(ast.Attribute(container, "update"), arguments, keywords)):
                if isinstance(table := _evaluate_literal(container, variables), dict):
                    for argument in (*arguments, ast.Call(ast.Name("dict"), [], keywords)):
                        entries = _evaluate_literal(argument, variables)
                        table.update(entries if isinstance(entries, dict) else {})
            case ast.FunctionDef("setup"):
                variables["setup"] = {"html_js_files": _find_added_scripts(statement, variables)}
    return variables


def _find_added_scripts(function: ast.FunctionDef, variables: dict[object, object]) -> list[object]:
    """Return the files that Sphinx's `setup` function passes to `app.add_js_file`."""
    scripts = []
    for node in ast.walk(function):
        match node:
            case ast.Call(ast.Attribute(attr="add_js_file"), [file_name_node, *_]):
                scripts.append(_evaluate_literal(file_name_node, variables))
    return scripts


def _evaluate_literal(node: ast.expr | None, variables: dict[object, object]) -> object:
    match node:
        case ast.Constant(value):
            return value
        case ast.Name(name):
            return variables.get(name)
        case ast.List(items) | ast.Tuple(items):
            return [_evaluate_literal(item, variables) for item in items]
        case ast.Subscript(container, ast.Constant(key)):
            table = _evaluate_literal(container, variables)
            return table.get(key) if isinstance(table, dict) else None
        case ast.Call(ast.Name("dict"), [], keywords):
            return {keyword.arg: _evaluate_literal(keyword.value, variables) for keyword in keywords}
        case ast.Dict(keys, values):
            entries: dict[object, object] = {}
            for key_node, value_node in zip(keys, values, strict=True):
                entry = _evaluate_literal(value_node, variables)
                if isinstance(key_node, ast.Constant):
                    entries[key_node.value] = entry
                elif key_node is None and isinstance(entry, dict):
                    entries |= entry
            return entries
        case ast.BinOp(left_node, ast.Add(), right_node):
            left, right = _evaluate_literal(left_node, variables), _evaluate_literal(right_node, variables)
            if isinstance(left, str) and isinstance(right, str) and len(left) + len(right) <= MAX_STRING_LENGTH:
                return left + right
    return None
