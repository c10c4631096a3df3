"""Small wrong edits of a module's functions, and putting one in place in this process."""

import ast
import copy
import inspect
import sys
from typing import NamedTuple

import numba

_SWAPS = {
    ast.Lt: ast.GtE,
    ast.LtE: ast.Gt,
    ast.Gt: ast.LtE,
    ast.GtE: ast.Lt,
    ast.Eq: ast.NotEq,
    ast.NotEq: ast.Eq,
    ast.Is: ast.IsNot,
    ast.IsNot: ast.Is,
    ast.In: ast.NotIn,
    ast.NotIn: ast.In,
    ast.Add: ast.Sub,
    ast.Sub: ast.Add,
    ast.BitAnd: ast.BitOr,
    ast.BitOr: ast.BitAnd,
    ast.And: ast.Or,
    ast.Or: ast.And,
}
_OPPOSITES = {"min": "max", "max": "min", "any": "all", "all": "any"}


def _wrong(node):
    """The node with one thing the other way round, if it has such a thing."""
    twin = copy.copy(node)
    match node:
        case ast.Compare(ops=[first, *rest]):
            twin.ops = [_SWAPS[type(first)](), *rest]
        case ast.BinOp(op=op) | ast.BoolOp(op=op) | ast.AugAssign(op=op) if type(op) in _SWAPS:
            twin.op = _SWAPS[type(op)]()
        case ast.UnaryOp(op=ast.Not() | ast.Invert()):
            return node.operand
        case ast.Call(func=ast.Name(id=name)) if name in _OPPOSITES:
            twin.func = ast.Name(_OPPOSITES[name], ast.Load())
        case _:
            return None
    return twin


class _Replace(ast.NodeTransformer):
    def __init__(self, old, new):
        self._old, self._new = old, new

    def visit(self, node):
        return self._new if node is self._old else self.generic_visit(node)


class Mutant(NamedTuple):
    module: object
    path: tuple  # the names of its class, if any, and of its function
    tree: ast.AST
    old: ast.AST
    new: ast.AST

    def __str__(self):
        """With no line number, so that it outlasts other edits."""
        return f"{self.module.__name__}:{'.'.join(self.path)}: {ast.unparse(self.new)}"

    @property
    def function(self):
        found = self.module
        for name in self.path:
            found = inspect.getattr_static(found, name)
        return getattr(found, "fget", None) or inspect.unwrap(found, stop=lambda one: hasattr(one, "py_func"))

    def apply(self):
        """For good, so only in a child process."""
        tree, function = ast.fix_missing_locations(_Replace(self.old, self.new).visit(self.tree)), self.function
        code = compile(tree, self.module.__file__, "exec")
        for name in self.path:
            code = next(one for one in code.co_consts if getattr(one, "co_name", None) == name)
        getattr(function, "py_func", function).__code__ = code
        if hasattr(function, "py_func"):  # a kernel is compiled afresh, wherever it was imported
            fresh = numba.njit(boundscheck=True, error_model="numpy")(function.py_func)
            for module in [one for name, one in sys.modules.items() if name.startswith("extender")]:
                vars(module).update({name: fresh for name, one in vars(module).items() if one is function})


def _functions(parent, path=()):
    for node in parent.body:
        if isinstance(node, ast.ClassDef):
            yield from _functions(node, (*path, node.name))
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yield (*path, node.name), node


def mutants_of(module):
    tree = ast.parse(inspect.getsource(module))
    for path, function in _functions(tree):
        nodes = [node for statement in function.body for node in ast.walk(statement)]
        hints = (getattr(node, "annotation", None) or getattr(node, "returns", None) for node in nodes)
        in_hints = {part for hint in hints if hint for part in ast.walk(hint)}
        for node in nodes:
            if node not in in_hints and (wrong := _wrong(node)):
                yield Mutant(module, path, tree, node, wrong)
