"""What the generated classes stand on: requests, errors, heartbeats and closing."""

from __future__ import annotations

import json
import logging
import os
import re
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, TypeVar
from urllib.parse import quote

import urllib3

_log = logging.getLogger("cohort_client")
_Self = TypeVar("_Self", bound="Closing")


class CohortError(Exception):
    """A call failed. `status` is the reply's, or None if there was no reply."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class NoLength(CohortError, TypeError):
    """A TypeError too, or `list` could not read a loader over a stream."""


class Closing(ABC):
    _connection: Connection
    _ids: Mapping[str, str] = {}  # the fields by which each call names this object

    def _send(
        self,
        method: str,
        path: str,
        arguments: dict[str, Any],
        expected: tuple[str, ...],
        **constants: Any,
    ) -> Any:
        """Sends a method's `arguments`, which are its `locals()`, in the path or as fields."""
        fields = {**self._ids, **arguments, **constants}
        fields = {name: fields[name] for name in fields if name not in ("self", "client")}
        path = re.sub(r"{(\w+)}", lambda part: quote(fields.pop(part[1]), safe=""), path)
        return self._connection._call(method, path, fields, expected)

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class Handle(Closing):
    """Something on the server."""

    _closed = False


def _to_json(value: Any) -> Any:
    if isinstance(value, Handle):
        return value._ids["processor_id"]
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range):
        return list(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} cannot be sent as JSON")


def _read(response: urllib3.BaseHTTPResponse, what: str) -> Any:
    what = f"{what}: status {response.status}"
    if not response.data:
        raise CohortError(f"{what}, with an empty reply", response.status)
    try:
        reply = json.loads(response.data)
    except ValueError as error:
        message = f"{what}, with a reply that is not JSON: {response.data[:200]!r}"
        raise CohortError(message, response.status) from error
    if response.status != 200:
        detail = reply.get("detail", reply) if isinstance(reply, dict) else reply
        raise CohortError(f"{what}: {detail}", response.status)
    return reply


class Connection(Closing):
    """A session, which a thread keeps alive until `close`.

    `url` and `api_key` default to COHORT_URL and COHORT_API_KEY. A call that is over the rate limit
    is made again for up to `timeout` seconds; no other is. A heartbeat that fails is logged, and
    calls raise its error until a later one succeeds.
    """

    def __init__(
        self, url: str | None = None, api_key: str | None = None, *, timeout: float = 3600
    ) -> None:
        self._connection = self
        url = url or os.environ.get("COHORT_URL", "http://127.0.0.1:8000")
        self.url = url.rstrip("/").removesuffix("/api/v1")
        key = api_key or os.environ.get("COHORT_API_KEY")
        self._headers = {"Content-Type": "application/json"}
        if key:
            self._headers["Authorization"] = f"Bearer {key}"
        self._timeout = timeout
        self._pool = urllib3.PoolManager(maxsize=16, retries=False)
        self._stopping = threading.Event()
        self._failure: CohortError | None = None
        self._beater = threading.Thread(target=self._beat, name="cohort heartbeat", daemon=True)
        session = self._create_session()
        self.session_id: str = session["session_id"]
        self._headers["X-Twinkle-Session-Id"] = self.session_id
        self._interval = min(10, session["timeout_seconds"] / 4)
        self._beater.start()

    @abstractmethod
    def _create_session(self) -> Any: ...

    @abstractmethod
    def _heartbeat(self, session_id: str) -> None: ...

    @abstractmethod
    def _finish_session(self, session_id: str) -> None: ...

    def close(self) -> None:
        """Frees all that the session owns. Checkpoints stay."""
        if self._stopping.is_set():
            return
        self._stopping.set()
        self._beater.join()
        self._failure = None
        try:
            self._finish_session(self.session_id)
        finally:
            self._pool.clear()

    def _beat(self) -> None:
        while not self._stopping.wait(self._interval):
            try:
                self._heartbeat(self.session_id)
                self._failure = None
            except CohortError as error:
                _log.warning("%s", error)
                self._failure = error
                if error.status == 404:
                    return

    def _call(
        self, method: str, path: str, fields: dict[str, Any], expected: tuple[str, ...]
    ) -> Any:
        """Leaves out the fields that are None. The reply must have the `expected` ones."""
        beating = threading.current_thread() is self._beater
        if (failure := self._failure) and not beating:
            raise CohortError(f"the last heartbeat failed: {failure}", failure.status) from failure
        what = f"{method} {self.url}{path}"
        fields = {name: value for name, value in fields.items() if value is not None}
        timeout = 10 if beating else self._timeout
        options: dict[str, Any] = {"headers": self._headers, "timeout": timeout}
        if method == "POST":
            options["body"] = json.dumps(fields, default=_to_json, allow_nan=False).encode()
        else:
            options["fields"] = {name: json.dumps(value) for name, value in fields.items()}
        deadline = time.monotonic() + timeout
        while True:
            try:
                response = self._pool.request(method, self.url + path, **options)
            except urllib3.exceptions.HTTPError as error:
                raise CohortError(f"{what}: no reply: {error}") from error
            if response.status != 429 or time.monotonic() > deadline:
                break
            time.sleep(0.25)
        reply = _read(response, what)
        if not isinstance(reply, dict) or any(name not in reply for name in expected):
            raise CohortError(f"{what}: the reply lacks {', '.join(expected)}: {reply!r:.200}", 200)
        return reply
