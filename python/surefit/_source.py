"""The user's source files as syntax trees, and the node that a frame is evaluating."""

import ast
import functools
import itertools
import linecache
import sys
from collections import defaultdict
from types import CodeType, FrameType

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
# A variable is its name and its function, or None at the top level. An attribute of whatever object
# is its name and ".". The result of calling a function or method is its name and "()".
Symbol = tuple[str, ast.AST | str | None]


def name_of(node: ast.AST) -> str:
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


class Source:
    """A parsed file, with the places where each symbol is used and what it is bound to."""

    def __init__(self, text: str) -> None:
        nodes = list(ast.walk(ast.parse(text)))  # Every node comes after its parent.
        self.parents = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
        self.uses: dict[Symbol, list[ast.AST]] = defaultdict(list)
        self.values: dict[Symbol, list[ast.AST]] = defaultdict(list)
        self.parameters: dict[ast.AST, list[Symbol]] = defaultdict(list)  # By the argument.
        self._functions: dict[str, list[Function]] = defaultdict(list)
        self._ending_at: dict[object, list[ast.expr | ast.stmt]] = defaultdict(list)
        self._locals: set[Symbol] = set()
        outer: set[Symbol] = set()
        for node in nodes:
            if isinstance(node, ast.expr | ast.stmt):
                self._ending_at[node.end_lineno, node.end_col_offset].append(node)
            match node:
                case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
                    self._functions[name].append(node)
                    self._locals.add((name, self.function_around(node)))
                case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name):
                    self._locals.add((name, self.function_around(node)))
                case ast.Global(names=names) | ast.Nonlocal(names=names):
                    outer.update((name, self.function_around(node)) for name in names)
        self._locals -= outer
        for node in nodes:
            self._index(node)

    def function_around(self, node: ast.AST) -> Function | None:
        while node in self.parents:
            node = self.parents[node]
            if isinstance(node, Function):
                return node
        return None

    def symbol(self, node: ast.Name | ast.Attribute) -> Symbol:
        if isinstance(node, ast.Attribute):
            return node.attr, "."
        function = self.function_around(node)
        while function is not None and (node.id, function) not in self._locals:
            function = self.function_around(function)
        return node.id, function

    def node_at(self, code: CodeType, offset: int) -> ast.AST | None:
        """The smallest node that holds an instruction, which may start later than the node."""
        positions = itertools.islice(code.co_positions(), offset // 2, None)
        line, last_line, column, last_column = next(positions)
        if line is None or column is None:
            return None
        nodes = reversed(self._ending_at.get((last_line, last_column), []))
        return next((x for x in nodes if (x.lineno, x.col_offset) <= (line, column)), None)

    def _index(self, node: ast.AST) -> None:
        if isinstance(node, ast.Call):
            self.uses[name_of(node.func), "()"].append(node)
            for function in self._functions.get(name_of(node.func), []):
                self._bind(node, function)
        if not isinstance(node, ast.Name | ast.Attribute):
            return
        parent = self.parents[node]
        if isinstance(parent, ast.Assign) and node is not parent.value:
            self.values[self.symbol(node)].append(parent.value)
        # `ops.log(x)` does not use what was put into `self.log`.
        is_foreign = isinstance(node, ast.Attribute) and name_of(node.value) != "self"
        if is_foreign and isinstance(parent, ast.Call) and parent.func is node:
            return
        if isinstance(node.ctx, ast.Load) or isinstance(parent, ast.AugAssign):
            self.uses[self.symbol(node)].append(node)

    def _bind(self, call: ast.Call, function: Function) -> None:
        """An argument that cannot be matched with one parameter is given to them all."""
        every = [x.arg for x in ast.walk(function.args) if isinstance(x, ast.arg)]
        positional = [x.arg for x in (*function.args.posonlyargs, *function.args.args)]
        if positional[:1] in (["self"], ["cls"]):
            every.remove(positional.pop(0))
        if len(call.args) > len(positional) or ast.Starred in map(type, call.args):
            positional = []
        pairs = [*itertools.zip_longest(call.args, positional[: len(call.args)])]
        for argument, name in [*pairs, *((x.value, x.arg) for x in call.keywords)]:
            self.parameters[argument] += [
                (x, function) for x in ([name] if name in every else every)
            ]
            if name in every:
                self.values[name, function].append(argument)


def locate(frame: FrameType) -> tuple[Source, ast.AST] | None:
    """What a frame is evaluating, or None if its source cannot be had."""
    # Equal code objects may come from different files.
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
