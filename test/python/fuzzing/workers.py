"""Runs functions in another process, so that a crash or a hang is a result like any other."""

import multiprocessing
import os
import signal
import tempfile
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any


class CrashError(Exception):
    pass


def _serve(connection: Connection, log: str, seconds: float) -> None:
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), 2)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    while True:
        try:
            function, arguments = connection.recv()
        except EOFError:
            return
        # Processor time, which a busy machine does not stretch. The signal ends the process.
        signal.setitimer(signal.ITIMER_PROF, seconds)
        connection.send(function(*arguments))


class Worker:
    """A process that is started when needed, and again after it has died."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._process: Any = None

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        if self._process is None:
            self._start()
        try:
            self._connection.send((function, arguments))
            # A deadlock uses no processor time.
            if not self._connection.poll(30 * self._seconds):
                self._process.terminate()
            return self._connection.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            status, output = self._process.exitcode, self._log.read().decode(errors="replace")
            self.stop()
            is_hang = -status in (signal.SIGPROF, signal.SIGTERM)
            raise CrashError(
                f"{'out of time' if is_hang else f'status {status}'}\n{output[-6000:]}"
            ) from None

    def stop(self) -> None:
        if self._process is not None:
            self._connection.close()
            self._process.join()
            self._log.close()
            self._process = None

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self._connection, theirs = context.Pipe()
        self._process = context.Process(
            target=_serve, args=(theirs, self._log.name, self._seconds), daemon=True
        )
        self._process.start()
        theirs.close()
