import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

from rgbd_data.cli.main import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RGBD_DATA_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def samples():
    """The folder of real sample files, which are not part of the project."""
    if "RGBD_DATA_SAMPLES" not in os.environ:
        pytest.skip("RGBD_DATA_SAMPLES does not name a folder of real sample files")
    return Path(os.environ["RGBD_DATA_SAMPLES"])


@pytest.fixture(scope="session")
def cli():
    """Run `rgbd-data` in this process. A traceback fails the test."""
    return lambda *words: CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)
