"""Running one command over pipes: buffers go in, and buffers of whole lines come out.

All happens on the caller's thread, which writes and reads whenever a pipe is ready. So a command
may write any amount before it reads, or exit without reading at all.
"""

from __future__ import annotations

import errno
import os
import shlex
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress

import numpy as np

from gpmr.io.fs import drafts
from gpmr.io.text.splits import MAX_LINE_BYTES, line_ending_at
from gpmr.model import sources
from gpmr.model.errors import Error
from gpmr.model.sources import Allocate, Bytes
from gpmr.streaming import pipes
from gpmr.streaming.pipes import Pipe
from gpmr.streaming.reporter import Reporter

# Linux gives each user 64 MiB for pipes, and only tiny ones after that.
_PIPE_BYTES = 256 << 10
_STDERR_BYTES = 256 << 10
_BUSY_PAUSES = (0.01, 0.1, 1.0)  # while another thread's child still has a new script open
_NEWLINE = ord("\n")
_SHELL_WORDS = {"|", "<", ">", "&&", "||"}


class CommandError(Error):
    """A command could not be started, or ended with a failure."""

    status: int | None = None
    """Its exit status, or minus the signal that ended it. None if it did not end by itself."""


class CommandRun:
    """One run of a command, in a process group of its own, without a shell.

    Args:
        argv: The program and its arguments.
        env: Its whole environment, or None for this process's.
        cwd: Its working folder, or None for this process's.
        role: What errors call it, such as "the mapper".
        place: Returns where in the input it is. It is called only for an error.
        may_fail: Whether any exit status counts as success. A signal never does.
        reporter: The reader of its standard error, if that is not to be the usual one.
    """

    def __init__(
        self,
        argv: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        cwd: str | None = None,
        role: str = "the command",
        place: Callable[[], str] | None = None,
        may_fail: bool = False,
        reporter: Reporter | None = None,
    ) -> None:
        self.reporter = reporter or Reporter()
        """Its counters and its status, which are complete once `output` has ended."""
        self._argv = list(argv)
        self._env = env
        self._cwd = cwd
        self._role = role
        self._place = place
        self._may_fail = may_fail
        self._process: subprocess.Popen[bytes] | None = None
        self._is_killed = False
        self._lock = threading.RLock()  # held to start, signal or reap, so no other pid is hit

    def output(
        self,
        buffers: Iterable[bytes | Bytes],
        *,
        size: int = 1 << 20,
        allocate: Allocate = sources.allocate,
        check: Callable[[], object] = lambda: None,
    ) -> Generator[Bytes, None, None]:
        """Start the command, feed it the buffers, and yield its output as it comes.

        Each array has whole lines, of up to `size` bytes unless one is longer, in memory from
        `allocate`. The last line gets a newline if it lacks one. A buffer has been written before
        the next is taken, and none is taken once the command has stopped reading. `check` is called
        many times a second. If it raises, or the generator is closed, the command is killed.

        Raises:
            CommandError: The command could not be started, or has failed.
        """
        with drafts.cleaned_up_by(self.kill), ExitStack() as stack:
            process = self._start(stack)
            stdin, stdout = Pipe(process.stdin, _PIPE_BYTES), Pipe(process.stdout, _PIPE_BYTES)
            stderr, unread = Pipe(process.stderr), iter(buffers)
            stdout.buffer, stderr.buffer = allocate(size), sources.allocate(_STDERR_BYTES)
            while stdin.is_open or stdout.is_open or stderr.is_open:
                _refill(stdin, unread)
                check()
                before = stdin.done, stdout.done, stdin.is_open, stdout.is_open
                pipes.exchange(stdin, stdout, stderr)
                is_idle = before == (stdin.done, stdout.done, stdin.is_open, stdout.is_open)
                if stderr.done:
                    self.reporter.add(stderr.buffer[: stderr.done].tobytes())
                    stderr.done = 0
                elif is_idle and self._is_over(has_output=stdout.is_open):
                    break
                if stdout.needs_buffer:
                    yield from self._whole_lines(stdout, size, allocate)
            self._wait(check)
        if stdout.done:
            stdout.buffer[stdout.done] = _NEWLINE
            yield stdout.buffer[: stdout.done + int(stdout.buffer[stdout.done - 1] != _NEWLINE)]

    def kill(self) -> None:
        """End the command and all that it has started, now. Any thread may call this."""
        with self._lock:
            self._is_killed = True
            if self._process and self._process.returncode is None:
                with suppress(OSError):
                    os.killpg(self._process.pid, signal.SIGKILL)

    def _start(self, stack: ExitStack) -> subprocess.Popen[bytes]:
        """Start the process, which is killed and reaped when the stack is closed."""
        argv, pauses, pipe = self._argv, list(_BUSY_PAUSES), subprocess.PIPE
        with self._lock:
            if self._is_killed:
                raise self._error("was cancelled")
            while self._process is None:
                try:
                    self._process = subprocess.Popen(
                        argv, 0, None, pipe, pipe, pipe, cwd=self._cwd, env=self._env,
                        start_new_session=True,
                    )  # fmt: skip
                except OSError as error:
                    if error.errno == errno.ENOEXEC and argv is self._argv:  # it has no #! line
                        argv = ["/bin/sh", *argv]
                    elif error.errno == errno.ETXTBSY and pauses:
                        time.sleep(pauses.pop(0))
                    else:
                        raise self._cannot_start(error) from None
            stack.enter_context(self._process)
            stack.callback(self.kill)
            return self._process

    def _whole_lines(self, stdout: Pipe, size: int, allocate: Allocate) -> Iterator[Bytes]:
        """Yield the lines of a full buffer, and start a new one with what follows them."""
        full = stdout.buffer
        rest = len(line_ending_at(full, len(full)))
        if rest > MAX_LINE_BYTES:
            raise self._error(f"wrote a line longer than the limit of {MAX_LINE_BYTES >> 20} MiB")
        end = len(full) - rest
        stdout.buffer, stdout.done = allocate(max(size, 2 * rest)), rest
        stdout.buffer[:rest] = full[end:]
        if end:
            yield full[:end]

    def _is_over(self, *, has_output: bool) -> bool:
        """Return whether it has exited, and what it has left running need not be waited for."""
        assert self._process is not None
        if not hasattr(os, "waitid"):
            return False
        found = os.waitid(os.P_PID, self._process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        if has_failed := bool(found and found.si_status and not self._may_fail):
            self.kill()
        return has_failed or bool(found and not has_output)

    def _wait(self, check: Callable[[], object]) -> None:
        """Wait for the exit, and raise `CommandError` if it is a failure."""
        assert self._process is not None
        pause = 1e-4
        while True:
            with self._lock:
                if (status := self._process.poll()) is not None:
                    break
            check()
            time.sleep(pause := min(2 * pause, 0.05))
        self.reporter.finish()
        if status > 0 and not self._may_fail:
            raise self._error(f"exited with status {status}", status)
        if status < 0:
            raise self._error(f"was ended by signal {-status}, {signal.strsignal(-status)}", status)
        self.reporter.flush()

    def _cannot_start(self, error: OSError) -> CommandError:
        program, reason = os.path.join(self._cwd or "", self._argv[0]), error.strerror
        if error.errno == errno.ENOENT and "/" in self._argv[0] and os.path.isfile(program):
            with open(program, "rb") as script:
                first = script.readline(256).rstrip(b"\n").decode(errors="replace")
            reason = f"its first line, {first!r}, names a program that is missing"
            reason += "; save it with Unix line endings" * first.endswith("\r")
        elif error.errno == errno.EACCES and os.path.isfile(program):
            reason = "it is not executable; run `chmod +x` on it, or name its interpreter before it"
        return CommandError(f"cannot start {self._role} `{shlex.join(self._argv)}`: {reason}")

    def _error(self, what: str, status: int | None = None) -> CommandError:
        message = f"{self._role} `{shlex.join(self._argv)}` {what}"
        if self._place:
            message = f"{self._place()}: {message}"
        if self.reporter.status:
            message += f"\nIts last status was: {self.reporter.status}"
        if lines := self.reporter.last_lines():
            message += f"\n{lines}"
        if _SHELL_WORDS.intersection(self._argv):
            message += "\nNo shell reads the command. For a pipe or a redirection, say sh -c '...'"
        error = CommandError(message)
        error.status = status
        return error


def _refill(stdin: Pipe, unread: Iterator[bytes | Bytes]) -> None:
    """Give the pipe the next buffer if it has written its own, or close it after the last."""
    while stdin.needs_buffer:
        if (buffer := next(unread, None)) is None:
            stdin.file.close()
        else:
            stdin.buffer, stdin.done = np.frombuffer(buffer, np.uint8), 0
