"""Which expressions of a source file a value can reach.

Nothing can follow a Python float, or an array inside another library, while the program runs. So
this follows it through the syntax instead: by variables, attributes, containers and the file's own
functions, in no particular order. It stops where a gradient would stop too.
"""

import ast
import functools
from collections.abc import Iterator

from surefit._source import Function, Source, Symbol, name_of

_ALLOCATING = frozenset("empty empty_like ones ones_like zeros zeros_like".split())
# Functions that give text or something discrete, through which no gradient flows.
_DISCRETE = _ALLOCATING | frozenset(
    "all allclose any argmax argmin argpartition argsort argwhere array2string array_equal bincount"
    " bool count_nonzero digitize flatnonzero format greater greater_equal int isclose isfinite"
    " isinf isinstance isnan len less less_equal ndim nonzero print repr searchsorted shape sign"
    " size stop_gradient str".split()
)
# Methods that put their arguments into the object that they are called on.
_STORING = frozenset("add append appendleft extend fill insert put setdefault update".split())

Nodes = Iterator[ast.AST]


class Flow:
    """All that can be computed from the value of `start`, and from the given symbols."""

    def __init__(self, source: Source, start: ast.AST | None, symbols: frozenset[Symbol]) -> None:
        self.nodes: set[ast.AST] = set()
        self.symbols: set[Symbol] = set()
        self.returns = False  # Whether the function around `start` may return the value.
        self._source = source
        self._home = start and source.function_around(start)
        self._filled: set[Symbol] = set()
        pending = [use for symbol in symbols for use in self._uses_of(symbol)]
        pending += [start] if start else []
        while pending:
            node = pending.pop()
            if node not in self.nodes and not _is_discrete(node):
                self.nodes.add(node)
                pending += self._successors(node)
        self.exports = frozenset(
            x for x in self.symbols if isinstance(x[1], str)
        )  # To other files.

    def _successors(self, node: ast.AST) -> Nodes:
        match node:
            case ast.Call(func=ast.Attribute(value=container, attr=name)) if self._stores(node):
                if name_of(container) != "self":
                    yield from self._fill(container)
                if name in ("append", "extend"):  # They give None.
                    return
            case ast.Call():
                for output in self._outputs_of(node):
                    yield from self._fill(output)
            case ast.Assign(targets=targets):
                for target in targets:
                    yield from self._store(target)
            case ast.Subscript(ctx=ast.Store()):
                yield from self._store(node)
            case ast.withitem(optional_vars=ast.expr() as target):
                yield from self._store(target)
            case ast.Return() | ast.Yield() | ast.YieldFrom():
                yield from self._return_from(self._source.function_around(node))
            case _ if hasattr(node, "target"):  # The other assignments, and loops.
                yield from self._store(node.target)
        for parameter in self._source.parameters.get(node, []):
            yield from self._uses_of(parameter)
        if not isinstance(node, ast.stmt):
            yield from self._consumer_of(node)

    def _consumer_of(self, node: ast.AST) -> Nodes:
        match parent := self._source.parents[node]:
            case ast.Compare() | ast.FormattedValue() | ast.UnaryOp(op=ast.Not()):
                pass
            case ast.BinOp(left=ast.Constant(value=str())):
                pass
            case ast.IfExp(test=choice) | ast.Subscript(slice=choice) if choice is node:
                pass
            case ast.Lambda() if parent is self._home:
                self.returns = True
            case _:
                yield parent

    def _stores(self, call: ast.Call) -> bool:
        """Tells `seen.append(x)` from `np.append(seen, x)`."""
        is_dropped = isinstance(self._source.parents[call], ast.Expr)
        return name_of(call.func) in _STORING and (is_dropped or len(call.args) == 1)

    def _outputs_of(self, call: ast.Call) -> Nodes:
        """The arguments that it may write to."""
        yield from (keyword.value for keyword in call.keywords if keyword.arg in ("out", "dst"))
        if name_of(call.func) == "copyto":
            yield from call.args[:1]
        if isinstance(self._source.parents[call], ast.Expr):
            yield from filter(self._is_buffer, call.args)

    def _is_buffer(self, node: ast.AST) -> bool:
        if not isinstance(node, ast.Name | ast.Attribute):
            return False
        values = self._source.values.get(self._source.symbol(node), [])
        return any(isinstance(x, ast.Call) and name_of(x.func) in _ALLOCATING for x in values)

    def _return_from(self, function: Function | None) -> Nodes:
        self.returns |= function is self._home
        if isinstance(function, ast.FunctionDef):
            yield from self._uses_of((function.name, "()"))
            if function.decorator_list:  # It may be a property.
                yield from self._uses_of((function.name, "."))
            if function is not self._home:  # It may be passed on, and called by another name.
                yield from self._uses_of((function.name, self._source.function_around(function)))

    def _store(self, target: ast.AST) -> Nodes:
        match target:
            case ast.Name() | ast.Attribute():
                yield from self._uses_of(self._source.symbol(target))
                function = self._source.function_around(target)
                if (
                    isinstance(target, ast.Attribute)
                    and getattr(function, "name", "") == "__init__"
                ):
                    self.returns |= function is self._home  # The new object holds the value.
            case ast.Subscript(value=container):
                yield from self._fill(container)
            case ast.Starred(value=part):
                yield from self._store(part)
            case ast.Tuple(elts=parts) | ast.List(elts=parts):
                for part in parts:
                    yield from self._store(part)

    def _fill(self, container: ast.AST) -> Nodes:
        """What is put into an object shows under its other names too."""
        match container:
            case ast.Name() | ast.Attribute():
                if (symbol := self._source.symbol(container)) not in self._filled:
                    self._filled.add(symbol)
                    yield from self._store(container)
                    for value in self._source.values.get(symbol, []):
                        yield from self._fill(value)
            case ast.Subscript(value=outer):
                yield from self._fill(outer)
            case ast.Call(func=ast.Attribute(value=outer, attr="get" | "setdefault")):
                yield from self._fill(outer)

    def _uses_of(self, symbol: Symbol) -> list[ast.AST]:
        if symbol in self.symbols:
            return []
        self.symbols.add(symbol)
        return self._source.uses.get(symbol, [])


def _is_discrete(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return name_of(node.func) in _DISCRETE
    return isinstance(node, ast.Attribute) and node.attr in ("dtype", "ndim", "shape")


flow_from = functools.lru_cache(1024)(Flow)
