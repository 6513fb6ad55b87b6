from tests.rewrite.conftest import behaves, port_tree, ported  # noqa: F401
