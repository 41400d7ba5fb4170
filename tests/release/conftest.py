import time

import pytest

from support import need_compiler, pure_project, setuptools_project


@pytest.fixture
def project(tmp_path):
    need_compiler()
    # The comment keeps an earlier run of the tests out of the cache.
    return setuptools_project(tmp_path / "project", f"# {time.time_ns()}")


@pytest.fixture
def pure(tmp_path):
    return pure_project(tmp_path / "project", f"# {time.time_ns()}")
