"""Which expressions of a source file a value can reach.

Nothing can follow a Python float, or an array inside another library, while the program runs. So
this follows it through the syntax instead: by variables, attributes, containers and the file's own
functions, in no particular order. It stops where a gradient would stop too.
"""

import ast
import functools
import itertools
import linecache
import sys
from collections import defaultdict
from collections.abc import Iterator
from types import CodeType, FrameType

# Functions that give text or something discrete, through which no gradient flows.
_DISCRETE = frozenset(
    "all allclose any argmax argmin argpartition argsort argwhere array2string array_equal bincount"
    " bool count_nonzero digitize flatnonzero format greater greater_equal int isclose"
    " isfinite isinf isinstance isnan len less less_equal nonzero print repr searchsorted"
    " shape sign size stop_gradient str".split()
)
# Methods that put their arguments into the object that they are called on.
_STORING = frozenset("add append appendleft extend fill insert put setdefault update".split())

_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
# A variable is its name and its function, or None at the top level. An attribute of whatever object
# is its name and ".". The result of calling a function or method is its name and "()".
Symbol = tuple[str, ast.AST | str | None]


class Source:
    """A parsed file, with the places where each symbol is used."""

    def __init__(self, text: str) -> None:
        nodes = list(ast.walk(ast.parse(text)))  # Every node comes after its parent.
        self.parents = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
        self.functions: dict[str, list[_Function]] = defaultdict(list)
        self.uses: dict[Symbol, list[ast.AST]] = defaultdict(list)
        self._ending_at: dict[object, list[ast.expr | ast.stmt]] = defaultdict(list)
        self._locals: set[Symbol] = set()
        outer: set[Symbol] = set()
        for node in nodes:
            if isinstance(node, ast.expr | ast.stmt):
                self._ending_at[node.end_lineno, node.end_col_offset].append(node)
            match node:
                case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
                    self.functions[name].append(node)
                case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name):
                    self._locals.add((name, self.function_around(node)))
                case ast.Global(names=names) | ast.Nonlocal(names=names):
                    outer.update((name, self.function_around(node)) for name in names)
        self._locals -= outer
        for node in nodes:
            if symbol := self._symbol_used_by(node):
                self.uses[symbol].append(node)

    def function_around(self, node: ast.AST) -> _Function | None:
        while node in self.parents:
            node = self.parents[node]
            if isinstance(node, _Function):
                return node
        return None

    def variable(self, name: ast.Name) -> Symbol:
        function = self.function_around(name)
        while function is not None and (name.id, function) not in self._locals:
            function = self.function_around(function)
        return name.id, function

    def node_at(self, code: CodeType, offset: int) -> ast.AST | None:
        """The smallest node that holds an instruction. A method call's starts later than it."""
        positions = itertools.islice(code.co_positions(), offset // 2, None)
        line, last_line, column, last_column = next(positions)
        if line is None or column is None:
            return None
        nodes = reversed(self._ending_at.get((last_line, last_column), []))
        return next((x for x in nodes if (x.lineno, x.col_offset) <= (line, column)), None)

    def _symbol_used_by(self, node: ast.AST) -> Symbol | None:
        parent = self.parents.get(node)
        if isinstance(node, ast.Call):
            return _name_of(node.func), "()"
        if not isinstance(node, ast.Name | ast.Attribute):
            return None
        is_called = isinstance(parent, ast.Call) and parent.func is node
        if is_called or not (isinstance(node.ctx, ast.Load) or isinstance(parent, ast.AugAssign)):
            return None
        return self.variable(node) if isinstance(node, ast.Name) else (node.attr, ".")


class Flow:
    """All that can be computed from the value of `start`, and from the given symbols."""

    def __init__(self, source: Source, start: ast.AST | None, symbols: frozenset[Symbol]) -> None:
        self._source = source
        self.nodes: set[ast.AST] = set()
        self.symbols: set[Symbol] = set()
        self._returning: set[_Function | None] = set()
        pending = [use for symbol in symbols for use in self._uses_of(symbol)]
        pending += [start] if start else []
        while pending:
            node = pending.pop()
            if node not in self.nodes and not _is_discrete(node):
                self.nodes.add(node)
                pending += self._successors(node)
        # Whether the function around `start` may return the value, and what other files can see.
        self.returns = start is not None and source.function_around(start) in self._returning
        self.exports = frozenset(x for x in self.symbols if isinstance(x[1], str))

    def _successors(self, node: ast.AST) -> Iterator[ast.AST]:
        match node:
            case ast.Call(func=ast.Attribute(value=container, attr=name)) if (
                name in _STORING and self._only_stores(node)
            ):
                yield from self._store(container)
                return
            case ast.Call():
                yield from self._outputs_of(node)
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
        if not isinstance(node, ast.stmt):
            yield from self._consumer_of(node)

    def _consumer_of(self, node: ast.AST) -> Iterator[ast.AST]:
        match parent := self._source.parents[node]:
            case ast.Compare() | ast.FormattedValue() | ast.UnaryOp(op=ast.Not()):
                pass
            case ast.BinOp(left=ast.Constant(value=str())):
                pass
            case ast.IfExp(test=choice) | ast.Subscript(slice=choice) if choice is node:
                pass
            case ast.Lambda():
                yield from self._return_from(parent)
            case ast.Call() if node is not parent.func:
                yield from self._parameters_for(node, parent)
                yield parent
            case _:
                yield parent

    def _only_stores(self, call: ast.Call) -> bool:
        """Tells `seen.append(x)` from `np.append(seen, x)`."""
        parent = self._source.parents[call]
        return isinstance(parent, ast.Expr) or (len(call.args) == 1 and not call.keywords)

    def _outputs_of(self, call: ast.Call) -> Iterator[ast.AST]:
        for keyword in call.keywords:
            if keyword.arg == "out":
                yield from self._store(keyword.value)
        if _name_of(call.func) == "copyto" and call.args:
            yield from self._store(call.args[0])

    def _parameters_for(self, argument: ast.AST, call: ast.Call) -> Iterator[ast.AST]:
        """Uses of an argument in each function of this file that the call could mean."""
        for function in self._source.functions.get(_name_of(call.func), []):
            names = [x.arg for x in ast.walk(function.args) if isinstance(x, ast.arg)]
            names = [name for name in names if name not in ("self", "cls")]
            if isinstance(argument, ast.keyword) and argument.arg in names:
                names = [argument.arg]
            for name in names:
                yield from self._uses_of((name, function))

    def _return_from(self, function: _Function | None) -> Iterator[ast.AST]:
        self._returning.add(function)
        if isinstance(function, ast.FunctionDef):
            yield from self._uses_of((function.name, "()"))
            if function.decorator_list:  # It may be a property.
                yield from self._uses_of((function.name, "."))

    def _store(self, target: ast.AST) -> Iterator[ast.AST]:
        match target:
            case ast.Name():
                yield from self._uses_of(self._source.variable(target))
            case ast.Attribute(attr=name):
                yield from self._uses_of((name, "."))
                function = self._source.function_around(target)
                if getattr(function, "name", "") == "__init__":  # The new object holds the value.
                    self._returning.add(function)
            case (
                ast.Subscript(value=inner)
                | ast.Starred(value=inner)
                | ast.Call(func=ast.Attribute(value=inner))
            ):
                yield from self._store(inner)
            case ast.Tuple(elts=parts) | ast.List(elts=parts):
                for part in parts:
                    yield from self._store(part)

    def _uses_of(self, symbol: Symbol) -> list[ast.AST]:
        if symbol in self.symbols:
            return []
        self.symbols.add(symbol)
        return self._source.uses.get(symbol, [])


def _name_of(node: ast.AST) -> str:
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def _is_discrete(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return _name_of(node.func) in _DISCRETE
    return isinstance(node, ast.Attribute) and node.attr in ("dtype", "ndim", "shape")


def locate(frame: FrameType) -> tuple[Source, ast.AST] | None:
    """What a frame is evaluating, or None if its source cannot be had."""
    return _locate(frame.f_code, frame.f_code.co_filename, frame.f_lasti)


@functools.lru_cache(4096)
def _locate(code: CodeType, filename: str, offset: int) -> tuple[Source, ast.AST] | None:
    text = "".join(linecache.getlines(filename))
    if filename == "<string>" and sys.argv[:1] == ["-c"]:
        text = sys.orig_argv[-len(sys.argv)]
    try:
        source = _parse(text)
    except (SyntaxError, ValueError):
        return None
    node = source.node_at(code, offset)
    return None if node is None else (source, node)


_parse = functools.lru_cache(64)(Source)
flow_from = functools.lru_cache(1024)(Flow)
