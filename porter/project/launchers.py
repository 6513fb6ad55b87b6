"""The `msrun` line for each `torchrun` or `accelerate launch` in a shell script."""

import re
from dataclasses import dataclass
from itertools import takewhile

_LAUNCHER = re.compile(
    r"""(?<![^\s;&|(`])(?:[^\s;&|(`'"=]*/)?"""
    r"(?:torchrun|(?P<accelerate>accelerate\s+launch)|python[\d.]*(?:\s+-[uBO]+)*\s+-m\s+torch\.distributed\.(?P<module>run|launch))(?=\s)"
)
_WORD = re.compile(r"""(?:"(?:\\.|[^"\\])*"|'[^']*'|\$\((?:[^()]|\([^()]*\))*\)|\$\{[^}]*\}|\\.|[^\s;&|<>()'"`])+""")
_SWITCHES = {"standalone", "use_env", "no_python", "run_path", "module", "m"}
_ACCELERATE_SWITCHES = {"multi_gpu", "cpu", "same_network", "quiet", "q", "debug"}
_ACCELERATE_NAMES = {"main_process_ip": "master_addr", "main_process_port": "master_port", "machine_rank": "node_rank"}
_ACCELERATE_VARIABLES = ("mixed_precision", "gradient_accumulation_steps")  # it passes these on in the environment
_SAME_IN_MSRUN = ("master_addr", "master_port", "node_rank", "log_dir")
_ONLY_MENTIONED = re.compile(r"(?:^|\s)#|\b(?:echo|which|command -v)\b[^;&|]*$")  # in the text before the launcher
_COLON_OUTSIDE_BRACES = re.compile(r":(?![^{]*\})")  # as in ${HOST:-localhost}
_PLAIN = re.compile(r"\d+|\$\w+|\$\{\w+\}")


@dataclass(frozen=True)
class Launch:
    line: int
    original: str
    msrun: str
    notes: tuple[str, ...]


def msrun_lines(script: str) -> list[Launch]:
    """Words are carried over as the author quoted them, so shell variables keep working."""
    launches = []
    joined = re.sub(r"\\\r?\n", lambda continuation: " " * len(continuation[0]), script)  # offsets stay
    for found in _LAUNCHER.finditer(joined):
        line_start = joined.rfind("\n", 0, found.start()) + 1
        if _ONLY_MENTIONED.search(joined[line_start : found.start()]):
            continue
        words = _words(joined[found.end() :].partition("\n")[0])
        options, command = _split(words)
        if command:
            kind = _FromAccelerate if found["accelerate"] else _Translation
            translation = kind(options, command, is_old_launcher=found["module"] == "launch")
            line = script.count("\n", 0, found.start()) + 1
            original = " ".join([*found[0].split(), *words])
            launches.append(Launch(line, original, translation.msrun, tuple(translation.notes)))
    return launches


def _words(text: str) -> list[str]:
    """Up to the command's end: a pipe, a redirection, a separator or a comment."""
    words: list[str] = []
    while True:
        text = text.lstrip()
        word = _WORD.match(text)
        if word is None or re.match(r"#|\d[<>]", text):
            return words
        words.append(word[0])
        text = text[word.end() :]


def _split(words: list[str]) -> tuple[dict[str, str], list[str]]:
    """The launcher's options, and the command that it starts."""
    options = {}
    rest = list(words)
    while rest and rest[0].startswith("-"):
        name, equals, value = rest.pop(0).lstrip("-").partition("=")
        name = name.replace("-", "_")
        is_switch = name in _SWITCHES | _ACCELERATE_SWITCHES or name.startswith("use_")
        if rest and not equals and not is_switch:
            value = rest.pop(0)
        options[name] = value
    return options, rest


def _unquoted(word: str) -> str:
    return word.strip("\"'")


def _product(first: str, second: str) -> str:
    """As the shell computes it, unless both are numbers."""
    factors = [_unquoted(first), _unquoted(second)]
    if factors[0] == "1":
        return second
    if factors[1] == "1":
        return first
    if all(map(str.isdecimal, factors)):
        return str(int(factors[0]) * int(factors[1]))
    terms = [factor if _PLAIN.fullmatch(factor) else f"({factor})" for factor in factors]
    return f"$(({' * '.join(terms)}))"


class _Translation:
    """Each step takes the options that it deals with out of `_options`."""

    def __init__(self, options: dict[str, str], command: list[str], *, is_old_launcher: bool) -> None:
        self._options = options
        self.notes: list[str] = []
        per_node = self._take_processes_per_node()
        nodes = self._take_nodes()
        self._read_endpoint()
        flags = {"worker_num": _product(nodes, per_node), "local_worker_num": per_node}
        flags |= {name: options.pop(name) for name in _SAME_IN_MSRUN if name in options}
        if nodes != "1" and "node_rank" not in flags:
            self.notes.append("Give each node its --node_rank, or RANK is unknown until the process group has started.")
        if is_old_launcher and "use_env" not in options:
            self.notes.append('msrun passes no --local-rank argument; read os.environ["LOCAL_RANK"] and convert again.')
        self._note_what_is_left(command)
        if "m" in options or "module" in options:
            command = ["python", "-m", *command]
        self.msrun = " ".join(
            ["msrun", *(f"--{name}={value}" for name, value in flags.items()), "--join=True", *command]
        )

    def _take_processes_per_node(self) -> str:
        count = self._options.pop("nproc_per_node", self._options.pop("nproc", "1"))
        if _unquoted(count) in ("auto", "gpu", "cpu", "xpu"):
            self.notes.append(f"msrun has no `{count}`; set DEVICES to the number of devices on a node.")
            return "$DEVICES"
        return count

    def _take_nodes(self) -> str:
        count = self._options.pop("nnodes", "1")
        if elastic := re.fullmatch(r"\d+:(\d+)", _unquoted(count)):
            self.notes.append("msrun is not elastic; this line uses the largest number of nodes.")
            return elastic[1]
        return count

    def _read_endpoint(self) -> None:
        endpoint = _unquoted(self._options.pop("rdzv_endpoint", ""))
        if not endpoint:
            return
        host, *port = _COLON_OUTSIDE_BRACES.split(endpoint, maxsplit=1)
        self._options["master_addr"] = "127.0.0.1" if host == "localhost" else host
        if port and port[0] != "0":  # 0 asks torchrun for any free port
            self._options["master_port"] = port[0]
        elif not port and "$" in host:
            self.notes.append(f"If {endpoint} ends in a port, move that to --master_port.")

    def _note_what_is_left(self, command: list[str]) -> None:
        if variables := list(takewhile(lambda word: word.lstrip('"').startswith("$"), command[:-1])):
            self.notes.append(f"If {' '.join(variables)} holds torchrun's options, write msrun's there.")
        if left := [f"--{name}" for name in self._options if name not in _SWITCHES and not name.startswith("rdzv_")]:
            self.notes.append(f"Left out, since msrun has nothing like it: {', '.join(left)}.")
        if "no_python" in self._options:
            self.notes.append("msrun starts Python scripts only.")


class _FromAccelerate(_Translation):
    def __init__(self, options: dict[str, str], command: list[str], *, is_old_launcher: bool) -> None:
        passed_on = [name for name in _ACCELERATE_VARIABLES if name in options]
        variables = [f"ACCELERATE_{name.upper()}={options.pop(name)}" for name in passed_on]
        kept = {name: value for name, value in options.items() if name not in _ACCELERATE_SWITCHES}
        renamed = {_ACCELERATE_NAMES.get(name, name): value for name, value in kept.items()}
        renamed["nnodes"] = renamed.pop("num_machines", "1")
        super().__init__(renamed, command, is_old_launcher=is_old_launcher)
        self.msrun = " ".join([*variables, self.msrun])

    def _take_processes_per_node(self) -> str:
        """accelerate counts the processes of all nodes."""
        if "num_processes" not in self._options:
            self.notes.append("msrun reads no configuration file; set DEVICES to the number of devices on a node.")
            return "$DEVICES"
        total, nodes = _unquoted(self._options.pop("num_processes")), _unquoted(self._options["nnodes"])
        if total.isdecimal() and nodes.isdecimal() and int(nodes):
            return str(int(total) // int(nodes))
        return total if nodes == "1" else f"$(({total} / {nodes}))"
