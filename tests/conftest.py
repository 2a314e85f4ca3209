import pytest
from hypothesis import settings

import outlearn.tools  # noqa: F401  (One BLAS thread, as in the tools.)

pytest.register_assert_rewrite("commands")
settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
