"""The files that `make generate` writes agree with the schemas."""

import pytest

from scripts.generate import FILES


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_the_committed_file_is_current(path):
    current = path.read_text(encoding="utf-8") == FILES[path]()
    assert current, f"{path.name} is out of date. Run `make generate`."
