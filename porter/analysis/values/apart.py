"""Questions about one file that many ports ask, answered once."""

from collections.abc import Callable

from porter.analysis.names.modules import KeptAnswer, Module
from porter.analysis.names.targets import Names
from porter.analysis.values.inference import Inference

Question = Callable[[Inference, Module], bool]


def asked_apart(names: Names, module: Module, question: Question) -> bool:
    """A fresh analysis answers, so it does not matter which port asks first. The asker depends on all that it read."""
    answers, key = names.project.answers, (question, module.path)
    if key not in answers:
        answers[key] = _answer(Names(names.project, names.table), module, question)
    answer = answers[key]
    names.glanced_at |= answer.consulted
    names.searched |= answer.searched
    return answer.holds


def _answer(names: Names, module: Module, question: Question) -> KeptAnswer:
    names.consulted[module.path] = module
    inference = Inference(names)
    holds = question(inference, module)
    answer = KeptAnswer(holds, frozenset(names.consulted.keys() | names.glanced_at), frozenset(names.searched))
    inference.close()
    return answer
