"""The same program, laid out another way."""

import ast
import io
import tokenize


def comments_of(text):
    tokens = tokenize.generate_tokens(io.StringIO(text, newline=None).readline)
    return [token.string for token in tokens if token.type == tokenize.COMMENT]


def program_of(text):
    """Its lines in one layout, without those that do nothing: they may stay to hold a comment."""
    lines = ast.unparse(ast.parse(text)).splitlines()
    return [line for line in lines if not line.strip().startswith(("pass", "@ms_compat.unchanged", "import ms_compat"))]


def _with_parentheses(text, generator):
    lines, places = [line.encode() for line in text.split("\n")], []
    pending = [ast.parse(text)]
    for node in pending:
        if isinstance(node, ast.JoinedStr | ast.match_case):
            continue
        pending += ast.iter_child_nodes(node)
        is_value = isinstance(node, ast.Call | ast.Name | ast.Attribute | ast.BinOp)
        if is_value and isinstance(getattr(node, "ctx", ast.Load()), ast.Load) and generator.random() < 0.05:
            places += [(node.lineno, node.col_offset, b"("), (node.end_lineno, node.end_col_offset, b")")]
    for line, column, mark in sorted(places, reverse=True):
        lines[line - 1] = lines[line - 1][:column] + mark + lines[line - 1][column:]
    return b"\n".join(lines).decode()


def _with_breaks(text, generator):
    """Line breaks, spaces and numbered comments, wherever Python allows them."""
    lines, places, depth, in_fstring = text.split("\n"), [], 0, 0
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        in_fstring += {"FSTRING_START": 1, "FSTRING_END": -1}.get(tokenize.tok_name[token.type], 0)
        comment = f"  # note {len(places)} (torch.nn, 注释"
        if token.type == tokenize.OP and not in_fstring:
            depth += (token.string in "([{") - (token.string in ")]}")
            if generator.random() < 0.12:
                gaps = [" ", "\n      ", f"{comment}\n  "] if depth else [" "]
                places.append((*token.end, generator.choice(gaps)))
        elif token.type == tokenize.NEWLINE and token.string and generator.random() < 0.3:
            places.append((*token.start, generator.choice([comment, f"\n{comment}", "\n"])))
    for line, column, gap in reversed(places):
        lines[line - 1] = lines[line - 1][:column] + gap + lines[line - 1][column:]
    return "\n".join(lines)


def reformatted(text, generator):
    plain = ast.unparse(ast.parse(text)) + generator.choice(["\n", ""])
    changed = _with_breaks(_with_parentheses(plain, generator), generator).replace(
        "\n", generator.choice(["\n", "\r\n"])
    )
    assert ast.dump(ast.parse(changed)) == ast.dump(ast.parse(text))
    return changed
