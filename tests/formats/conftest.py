import pytest

from rgbd_data.formats import format_module
from rgbd_data.formats.source import Source


@pytest.fixture(scope="session")
def read_source():
    """A source's samples, its declared classes, and the causes of what was skipped."""

    def read(format, path, images=None):
        source = Source(path, images)
        contents = format_module(format).read(source)
        return list(contents.samples), contents.classes, [skipped.cause for skipped in source.skipped]

    return read
