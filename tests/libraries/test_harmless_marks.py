from pathlib import Path

import pytest

from tests.libraries.test_libraries import convert


@pytest.mark.parametrize(
    ("key", "is_reported"),
    [
        ("torch.no_such_exporter", False),
        ("layers/scaling.py: torch.no_such_exporter", False),
        ("layers/scaling.py: T001", False),
        ("models/small.py: torch.no_such_exporter", True),
        ("layers/scaling.py: C001", True),
    ],
)
def test_a_pack_calls_a_mark_harmless_by_its_api_or_in_one_file(key, is_reported):
    pack = Path("pack/pack.toml")
    pack.write_text(pack.read_text() + f'harmless."{key}" = "a trial"\n')
    result = convert({"use.py": "from zoo.layers import exported\n\nexported(None)\n"})
    assert [finding.api for finding in result.findings] == ["torch.no_such_exporter"] * is_reported
