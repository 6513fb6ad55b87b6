"""A row's samples as programs that a graph can take: their tensors become arguments."""

import ast
import re
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase

from porter.doctor.edges import MAKERS, Declared
from porter.doctor.programs import AS_WRITTEN, Program, programs_of
from porter.mapping import Row, Table, settings
from porter.mapping.schema import Sample

# A graph has its own copies of Tensor's methods, with other names for their parameters.
_SPELLINGS = (AS_WRITTEN, f"method, {AS_WRITTEN}", "method, keywords")
_AROUND_A_MODEL = re.compile(r"parameters\(|state_dict|backward")
_MORE_THAN_A_CONSTRUCT = re.compile(r"\b(def|class|import|try|with|net|seeded)\b|nn\.[A-Z]")


def stands_in_construct(row: Row) -> bool:
    return not any(fnmatchcase(row.topic, pattern) for pattern in settings("compiled")["eager_topics"])


def _suits_a_graph(row: Row, sample: Sample) -> bool:
    """A whole program tests more than its row, so it serves only where it has a model or there is nothing else."""
    if not sample.code:
        return True
    if "def build(" in sample.code:
        return not _AROUND_A_MODEL.search(sample.code.partition("def run(")[2])
    return all(other.code for other in row.samples) and not _MORE_THAN_A_CONSTRUCT.search(sample.code)


def compiled_programs_of(table: Table, row: Row) -> Iterator[Program]:
    if not stands_in_construct(row):
        return
    for program in programs_of(table, row):
        if program.spelling in _SPELLINGS and _suits_a_graph(row, program.sample):
            spelling = f"{program.spelling}, compiled"
            yield replace(program, spelling=spelling, compiled=True, declared=Declared(row.compiled))


class _InputTaker(ast.NodeTransformer):
    """Puts `given[0]` and so on in place of calls such as `f32(2, 3)`."""

    def __init__(self) -> None:
        self.taken: list[str] = []

    def visit_Call(self, node: ast.Call) -> ast.AST:
        callee = ast.unparse(node.func)
        has_infinity_or_nan = callee.endswith(".tensor") and "math." in ast.unparse(
            node
        )  # the sample's data, not its API
        if callee not in MAKERS and not has_infinity_or_nan:
            return self.generic_visit(node)
        self.taken.append(ast.unparse(node))
        return ast.parse(f"given[{len(self.taken) - 1}]", mode="eval").body


def with_graph_entry(ported: str) -> str:
    """The port, and after it `make_inputs()` and `run_on(model, given)`, which is its `run` on those inputs."""
    functions = [node for node in ast.parse(ported).body if isinstance(node, ast.FunctionDef) and node.name == "run"]
    taker = _InputTaker()
    body = [taker.visit(statement) for statement in functions[0].body]
    entry = ast.parse("def run_on(model, given): pass").body[0]
    assert isinstance(entry, ast.FunctionDef)
    entry.body = body
    return f"{ported}\n\ndef make_inputs():\n    return [{', '.join(taker.taken)}]\n\n\n{ast.unparse(entry)}\n"
