"""What each part of the inference may ask of the whole."""

import ast
from abc import ABC, abstractmethod

from porter.analysis.names.bindings import Binding
from porter.analysis.names.classes import Classes
from porter.analysis.names.modules import Module
from porter.analysis.names.neighbourhood import Neighbourhood
from porter.analysis.names.targets import Names
from porter.analysis.values.callers import Callers
from porter.analysis.values.kinds import Value
from porter.analysis.values.memo import Memo
from porter.mapping.value import Contents


class Solver(ABC):
    def __init__(self, names: Names) -> None:
        self.names = names
        self.table = names.table
        self.classes = Classes(names)
        self.callers = Callers(self.classes, self.kinds)
        self.neighbourhood = Neighbourhood(names)
        self.memo = Memo()
        self.contents: dict[ast.expr, Contents] = {}  # the answers of `contents_of`

    @abstractmethod
    def kinds(self, module: Module, node: ast.AST) -> Value:
        """What an expression may be."""

    @abstractmethod
    def binding(self, module: Module, binding: Binding) -> Value:
        """What a name may be, where this binding reaches."""
