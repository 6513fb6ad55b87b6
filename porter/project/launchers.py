"""The `msrun` line for each `torchrun` in a shell script."""

import re
from dataclasses import dataclass
from itertools import takewhile

_LAUNCHER = re.compile(
    r"""(?<![^\s;&|(`])(?:[^\s;&|(`'"=]*/)?"""
    r"(?:torchrun|python[\d.]*(?:\s+-[uBO]+)*\s+-m\s+torch\.distributed\.(?P<module>run|launch))(?=\s)"
)
_WORD = re.compile(r"""(?:"(?:\\.|[^"\\])*"|'[^']*'|\$\((?:[^()]|\([^()]*\))*\)|\$\{[^}]*\}|\\.|[^\s;&|<>()'"`])+""")
_SWITCHES = {"standalone", "use_env", "no_python", "run_path", "module", "m"}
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
    joined = re.sub(r"\\\r?\n", lambda continuation: " " * len(continuation[0]), script)
    for found in _LAUNCHER.finditer(joined):
        before = joined[joined.rfind("\n", 0, found.start()) + 1 : found.start()]
        if re.search(r"(?:^|\s)#", before) or re.search(r"\b(?:echo|which|command -v)\b[^;&|]*$", before):
            continue
        words = _words(joined[found.end() :].partition("\n")[0])
        options, command = _split(words)
        if command:
            line, notes = _translate(options, command, passes_rank=found["module"] == "launch")
            original = " ".join([*found[0].split(), *words])
            launches.append(Launch(script.count("\n", 0, found.start()) + 1, original, line, notes))
    return launches


def _words(text: str) -> list[str]:
    """Up to the command's end: a pipe, a redirection, a separator or a comment."""
    words = []
    while (word := _WORD.match(text := text.lstrip())) and not re.match(r"#|\d[<>]", text):
        words.append(word[0])
        text = text[word.end() :]
    return words


def _split(words: list[str]) -> tuple[dict[str, str], list[str]]:
    options, rest = {}, list(words)
    while rest and rest[0].startswith("-"):
        name, equals, value = rest.pop(0).lstrip("-").partition("=")
        name = name.replace("-", "_")
        options[name] = value if equals or name in _SWITCHES or not rest else rest.pop(0)
    return options, rest


def _product(first: str, second: str) -> str:
    factors = [factor.strip("\"'") for factor in (first, second)]
    if "1" in factors:
        return second if factors[0] == "1" else first
    if all(map(str.isdecimal, factors)):
        return str(int(factors[0]) * int(factors[1]))
    return f"$(({' * '.join(f if _PLAIN.fullmatch(f) else f'({f})' for f in factors)}))"


def _translate(options: dict[str, str], command: list[str], *, passes_rank: bool) -> tuple[str, tuple[str, ...]]:
    notes = []
    local, nodes = options.pop("nproc_per_node", options.pop("nproc", "1")), options.pop("nnodes", "1")
    if local.strip("\"'") in ("auto", "gpu", "cpu", "xpu"):
        notes.append(f"msrun has no `{local}`; set DEVICES to the number of devices on a node.")
        local = "$DEVICES"
    if elastic := re.fullmatch(r"\d+:(\d+)", nodes.strip("\"'")):
        notes.append("msrun is not elastic; this line uses the largest number of nodes.")
        nodes = elastic[1]
    if endpoint := options.pop("rdzv_endpoint", "").strip("\"'"):
        host, colon, port = re.sub(r"\$\{[^}]*\}", lambda field: field[0].replace(":", "\0"), endpoint).partition(":")
        options["master_addr"] = "127.0.0.1" if host == "localhost" else host.replace("\0", ":")
        if colon and port != "0":
            options["master_port"] = port.replace("\0", ":")
        elif not colon and "$" in host:
            notes.append(f"If {endpoint} ends in a port, move that to --master_port.")
    flags = {"worker_num": _product(nodes, local), "local_worker_num": local}
    flags |= {
        name: options.pop(name) for name in ("master_addr", "master_port", "node_rank", "log_dir") if name in options
    }
    if nodes != "1" and "node_rank" not in flags:
        notes.append("Give each node its --node_rank, or RANK is unknown until the process group has started.")
    if passes_rank and "use_env" not in options:
        notes.append('msrun passes no --local-rank argument; read os.environ["LOCAL_RANK"] and convert again.')
    if unseen := list(takewhile(lambda word: word.lstrip('"').startswith("$"), command[:-1])):
        notes.append(f"If {' '.join(unseen)} holds torchrun's options, write msrun's there.")
    if left := [name for name in options if name not in _SWITCHES and not name.startswith("rdzv_")]:
        notes.append(f"Left out, since msrun has nothing like it: {', '.join(f'--{name}' for name in left)}.")
    if "no_python" in options:
        notes.append("msrun starts Python scripts only.")
    program = ["python", "-m"] if options.keys() & {"m", "module"} else []
    words = ["msrun", *(f"--{name}={value}" for name, value in flags.items()), "--join=True", *program, *command]
    return " ".join(words), tuple(notes)
