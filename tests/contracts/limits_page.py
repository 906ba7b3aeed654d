"""The figures on docs/reference/limits.md, and the numeric constants of the source."""

import ast
import contextlib
import re

from pillion import limits
from tests.kit.programs import CHECKOUT

_UNITS = {"": 1, "KB": 1024, "MB": limits.MB}
_FIGURE = re.compile(r'\[([\d,.]+) ?(KB|MB)?\]\(\.\./\.\./(\S+) "(\w+)"\)')
_ARITHMETIC = (ast.BinOp, ast.operator, ast.Constant, ast.Name, ast.Attribute, ast.Load)


def figures():
    found = _FIGURE.findall((CHECKOUT / "docs/reference/limits.md").read_text())
    return [((file, name), float(number.replace(",", "")) * _UNITS[unit]) for number, unit, file, name in found]


def constants():
    """By file and name. Importing every module would load every SDK."""
    found = {}
    for file in (file for top in ("daemon", "lsp", "bridge") for file in (CHECKOUT / top).rglob("*.py")):
        known = {"limits": limits, "MB": limits.MB}
        for name, source in re.findall(r"^(_?[A-Z][A-Z_]*) = (.+)$", file.read_text(), re.MULTILINE):
            with contextlib.suppress(SyntaxError, NameError, AttributeError):
                tree = ast.parse(source, mode="eval")
                if all(isinstance(node, _ARITHMETIC) for node in ast.walk(tree.body)):
                    value = eval(compile(tree, file, "eval"), known)
                    if type(value) in (int, float):
                        found[str(file.relative_to(CHECKOUT)), name] = known[name] = value
    return found
