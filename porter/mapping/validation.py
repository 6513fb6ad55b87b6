"""The checks of a row that cost too much to repeat at each start: tests run them on the built-in table."""

from porter.mapping.code import NAMESPACES
from porter.mapping.conditions import names_in, parse_condition
from porter.mapping.forms import form_template, signature_of
from porter.mapping.schema import Row, RowError
from porter.mapping.template import parse_template


def validate_row(row: Row) -> None:
    for form in row.forms:
        known = {*signature_of(row, form).names, "self"}
        template = parse_template(form_template(row, form))
        mentioned = template.parameters | (names_in(parse_condition(form.when)) if form.when else frozenset())
        if strangers := mentioned - known:
            raise RowError(f"{min(strangers)!r} is not in the signature")
        if strangers := template.free_names - template.builtins - set(NAMESPACES):
            raise RowError(f"a template may name {', '.join(NAMESPACES)} and builtins, but not {min(strangers)!r}")
    for text in row.attributes.values():
        if parse_template(text).parameters - {"self"}:
            raise RowError(f"the attribute template {text!r} may use $self only")
