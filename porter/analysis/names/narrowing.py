"""What a test such as `isinstance(x, int)` or `x is None` says about a name in the code that it guards."""

import ast

from porter.analysis.names.bindings import Binding, Origin, Scope, unnarrowed
from porter.analysis.names.reach import Changes, Reach


def narrow(reach: Reach, scope: Scope, test: ast.expr, *, holds: bool) -> None:
    """Go on as if the test had this outcome."""
    match test:
        case ast.UnaryOp(ast.Not(), operand):
            narrow(reach, scope, operand, holds=not holds)
        case ast.BoolOp(operator, operands) if isinstance(operator, ast.And) is holds:
            for operand in operands:
                narrow(reach, scope, operand, holds=holds)
        case ast.BoolOp(_, operands):
            _narrow_by_any(reach, scope, operands, holds=holds)
        case ast.Call(ast.Name("isinstance"), [ast.Name(name), tested]):
            _narrow_name(reach, scope, name, tested, holds=holds)
        case ast.Call(ast.Attribute(_, "is_tensor") as tested, [ast.Name(name)]):
            _narrow_name(reach, scope, name, tested, holds=holds)
        case ast.Compare(ast.Name(name), [ast.Is() | ast.IsNot() as operator], [ast.Constant(None) as tested]):
            if holds is isinstance(operator, ast.IsNot):
                _narrow_name(reach, scope, name, tested, holds=False)
        case ast.Compare(ast.Call(ast.Name("type"), [ast.Name(name)]), [ast.Eq() | ast.Is() | ast.In()], [tested]):
            if holds:
                _narrow_name(reach, scope, name, tested, holds=True)
        case ast.Compare(ast.Constant(str()) as word, [ast.In()], [text]) if holds:
            _narrow_by_class_name(reach, scope, text, word)
        case ast.Compare(ast.Call(ast.Attribute(text, "find"), [ast.Constant(str()) as word]), [ast.NotEq()], [other]):
            if holds and ast.unparse(other) == "-1":
                _narrow_by_class_name(reach, scope, text, word)


def _narrow_by_class_name(reach: Reach, scope: Scope, text: ast.AST, word: ast.Constant) -> None:
    """`word` is a part of `text`, which may be the name of a value's class, or a variable for that."""
    if isinstance(text, ast.Name):
        bindings = reach.current.get(text.id) or ()
        if len(bindings) != 1 or bindings[0].origin is not Origin.VALUE or bindings[0].path:
            return
        text = bindings[0].node
    match text:
        case ast.Attribute(
            ast.Attribute(ast.Name(name), "__class__") | ast.Call(ast.Name("type"), [ast.Name(name)]), "__name__"
        ):
            if len(scope.bindings.get(name, ())) == 1:  # else it may be another value by now
                _narrow_name(reach, scope, name, word, holds=True)


def _narrow_by_any(reach: Reach, scope: Scope, tests: list[ast.expr], *, holds: bool) -> None:
    start = reach.mark()
    paths = []
    for test in tests:
        narrow(reach, scope, test, holds=holds)
        paths.append(reach.rewind(start))
    reach.join(paths)


def _narrow_name(reach: Reach, scope: Scope, name: str, tested: ast.expr, *, holds: bool) -> None:
    before = reach.current.get(name)
    if before:
        earlier = tuple(unnarrowed(before))
        narrowed = Binding(name, scope, Origin.NARROWED, tested, earlier=earlier, before=before, holds=holds)
        reach.set(name, (narrowed,))


def drop_idle_narrowing(reach: Reach, paths: list[Changes]) -> None:
    """Where both arms of an `if` go on and neither binds a name, the test says nothing about it afterwards."""
    for name in {name for path in paths for name in path}:
        before = reach.current.get(name)
        if not before:
            continue
        real = unnarrowed(before)
        if all(unnarrowed(path[name]) == real for path in paths if name in path):
            for path in paths:
                path.pop(name, None)
