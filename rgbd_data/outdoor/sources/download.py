"""Cached downloads that are retried, and that go on where they were cut."""

import hashlib
import threading
from pathlib import Path
from typing import Self

import filelock
import httpx
import tenacity

from rgbd_data.errors import InputError
from rgbd_data.runtime.files import cache_folder, put_in_place

CONNECTIONS = 16
_ATTEMPTS = 6
_FIRST_WAIT_S = 0.25  # doubles with each attempt
_TIMEOUT = httpx.Timeout(30, connect=4)
_MAX_FAILURES_IN_A_ROW = 20
_GONE = (403, 404, 410)  # S3 answers 403 for a file that it does not have


class Gone(InputError):
    """The host does not have this file."""


class Unreachable(Exception):
    """The host does not answer, so no other file can take this one's place."""


class Downloader:
    """Use it in a `with` block, from any number of threads. `mirror` takes the place of every URL's host."""

    def __init__(self, mirror: str | None = None) -> None:
        self._mirror = mirror and _checked_url(mirror)
        name = (
            "mirror-" + hashlib.sha256(self._mirror.encode()).hexdigest()[:12] if self._mirror else "official"
        )
        self._folder = cache_folder("open-images") / name
        self._lock = filelock.FileLock(self._folder.with_suffix(".lock"), blocking=False)
        # Byte ranges only line up if nothing is compressed on the way.
        self._client = httpx.Client(
            timeout=_TIMEOUT, follow_redirects=True, headers={"Accept-Encoding": "identity"}
        )
        self._answered = False
        self._failures = 0
        self._closed = threading.Event()

    def __enter__(self) -> Self:
        try:
            self._lock.acquire()
        except filelock.Timeout:
            raise InputError(f"{self._folder}: another run is downloading here; wait for it to end") from None
        return self

    def __exit__(self, *error: object) -> None:
        self._closed.set()
        self._client.close()
        self._lock.release()

    def fetch(self, url: str) -> Path:
        """The file at `url`, in the cache."""
        route = httpx.URL(url).path
        path = self._folder / route.lstrip("/")
        if path.is_file():
            return path
        url = self._mirror + route if self._mirror else url
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(httpx.HTTPError),
            stop=lambda state: state.attempt_number >= (_ATTEMPTS if self._answered else 2),
            wait=tenacity.wait_exponential(_FIRST_WAIT_S),
            sleep=self._pause,
            reraise=True,
        )
        try:
            retrying(self._attempt, url, path)
        except httpx.HTTPError as error:
            self._failures += 1
            cause = (
                f"HTTP {error.response.status_code}" if isinstance(error, httpx.HTTPStatusError) else error
            )
            no_answer = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError)
            if no_answer or self._failures >= _MAX_FAILURES_IN_A_ROW:
                raise Unreachable(f"cannot reach {httpx.URL(url).host} ({cause})") from error
            raise InputError(f"{route} fails to download ({cause})") from error
        self._failures = 0
        return path

    def _pause(self, seconds: float) -> None:
        if self._closed.wait(seconds):
            raise Unreachable("the download was stopped")

    def _attempt(self, url: str, path: Path) -> None:
        part = path.with_name(path.name + ".part")
        start = part.stat().st_size if part.exists() else 0
        with self._client.stream(
            "GET", url, headers={"Range": f"bytes={start}-"} if start else {}
        ) as response:
            self._answered = True
            if response.status_code in _GONE:
                raise Gone(f"{response.url.path} is gone (HTTP {response.status_code})")
            if response.status_code == httpx.codes.REQUESTED_RANGE_NOT_SATISFIABLE:
                part.unlink(missing_ok=True)
            response.raise_for_status()
            path.parent.mkdir(parents=True, exist_ok=True)
            with part.open("ab" if response.status_code == httpx.codes.PARTIAL_CONTENT else "wb") as file:
                for block in response.iter_bytes():
                    file.write(block)
        put_in_place(part, path)


def _checked_url(mirror: str) -> str:
    try:
        url = httpx.URL(mirror)
        if url.scheme in ("http", "https") and url.host:
            return mirror.rstrip("/")
    except httpx.InvalidURL:
        pass
    raise InputError(f"--mirror {mirror}: not a URL such as https://example.org")
