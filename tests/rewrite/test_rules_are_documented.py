import pkgutil
from pathlib import Path

from porter.rewrite import rules


def test_every_rule_runs_and_is_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs" / "ports.md").read_text()
    files = {module.name for module in pkgutil.iter_modules(rules.__path__)}
    assert files == set(rules.ORDER)
    assert [name for name in sorted(files) if f"`{name}`" not in manual] == []
