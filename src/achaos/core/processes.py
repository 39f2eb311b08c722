"""Everything that differs between Linux, macOS and Windows. Imports little: the server is started from here first."""

import contextlib
import os
import select
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from achaos.core.errors import UserError

# Waits for its pipe to close. That happens however we end, SIGKILL included; a line on it means "stand down".
_WATCHDOG = 'read _ && exit; kill -TERM -"$1" || exit; sleep 1; kill -KILL -"$1"'
_UNDERSTUDY = 'read _ || exec "$@"'
_PIPE_BYTES = 1 << 20
_OPEN_FILES = 10240  # the most that macOS grants
_lasting: "set[ProcessTree]" = set()

WAKE_SECONDS = 0.2  # the longest that the main thread waits at a time: on Windows, Ctrl-C does not end a wait
STOP_SIGNALS = tuple(
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)
)


class CannotStart(UserError):
    """A command could not be run. `exit_code` is what a shell would give."""

    def __init__(self, command: str, error: OSError) -> None:
        missing = isinstance(error, FileNotFoundError)
        hint = " Check its spelling and PATH, or give its full path." if missing else ""
        super().__init__(
            f"Cannot start {command!r}: {'command not found' if missing else error.strerror}.{hint}"
        )
        self.exit_code = 127 if missing else 126


class ProcessTree:
    """A command and all that it starts. None of it outlives us."""

    def __init__(self, command: Sequence[str], **options: Any) -> None:
        self.command = list(command)
        self._exit_code: int | None = None
        self.process: subprocess.Popen[bytes]
        try:
            if sys.platform == "win32":
                from achaos.core.windows import Job

                self._job = Job(command, **options)
                self.process = self._job.process
            else:
                self.process = subprocess.Popen(command, start_new_session=True, **options)
        except OSError as error:
            if (folder := options.get("cwd")) and not os.path.isdir(folder):
                raise CannotStart(command[0], OSError(0, f"there is no folder {folder}")) from None
            raise CannotStart(command[0], error) from None
        self._watchdog = _waiting_shell(_WATCHDOG, [str(self.process.pid)], {"PATH": os.defpath})

    @classmethod
    def piped(cls, command: Sequence[str]) -> "ProcessTree":
        return cls(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0)

    def make_lasting(self) -> None:
        """For a server that we run for an agent, and that is no leftover when the agent ends."""
        _lasting.add(self)

    def send_signal(self, number: int) -> None:
        """On Windows any is Ctrl-Break, the one way to ask a program to stop."""
        with contextlib.suppress(OSError):
            if sys.platform == "win32":
                self._job.ask_to_stop()
            else:
                os.killpg(self.process.pid, number)

    def kill(self) -> None:
        if sys.platform == "win32":
            self._job.kill()
        else:
            self.send_signal(signal.SIGKILL)

    def has_members(self) -> bool:
        """Whether the command, or anything that it started in its group, still runs."""
        if sys.platform == "win32":
            return bool(self._job.members())
        try:
            os.killpg(self.process.pid, 0)
        except OSError:
            return False
        return True

    def holds(self, pid: int) -> bool:
        if sys.platform == "win32":
            return pid in self._job.members()
        with contextlib.suppress(OSError):
            pid = os.getsid(pid)
        return pid == self.process.pid

    def wait(self, seconds: float) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(seconds)

    def stop(self, grace: float = 1.0) -> int:
        """Ask, wait up to `grace` seconds, then kill. Gives the command's exit code as a shell would."""
        if self._exit_code is not None:
            return self._exit_code
        if grace and self.process.poll() is None:
            self.send_signal(signal.SIGTERM)
            self.wait(grace)
        self.kill()
        code = self.process.wait()
        _lasting.discard(self)
        self._exit_code = code if code >= 0 else 128 - code
        watchdog, self._watchdog = self._watchdog, None
        if watchdog is not None:
            watchdog.communicate(b"\n")
        return self._exit_code


@contextlib.contextmanager
def if_killed(command: Sequence[str]) -> Iterator[None]:
    """Have `command` run if this process is killed inside the block. Not on Windows."""
    understudy = _waiting_shell(_UNDERSTUDY, command, os.environ)
    try:
        yield
    finally:
        if understudy is not None:
            understudy.communicate(b"\n")


def _waiting_shell(
    script: str, words: Sequence[str], env: Mapping[str, str]
) -> "subprocess.Popen[bytes] | None":
    if sys.platform == "win32" or not (shell := shutil.which("sh", path=os.defpath)):
        return None
    return subprocess.Popen(
        [shell, "-c", script, "achaos-watchdog", *words],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=env,
        start_new_session=True,
    )


def reader_has_gone(descriptor: int) -> bool:
    """Whether nobody is at the other end of what we write to. False where that cannot be told."""
    if sys.platform != "linux":
        return False
    poll = select.poll()
    poll.register(descriptor, 0)
    return any(events & (select.POLLERR | select.POLLHUP) for _, events in poll.poll(0))


def is_running(pid: int) -> bool:
    if sys.platform == "win32":
        import psutil

        return bool(psutil.pid_exists(pid))
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        return True
    return _status_of(pid)[:1] != [b"Z"]


def _status_of(pid: int) -> list[bytes]:
    """Its state, its parent and so on. Empty if it has gone, and where there is no /proc."""
    with contextlib.suppress(OSError), open(f"/proc/{pid}/stat", "rb") as status:
        return status.read().rpartition(b") ")[2].split()  # its name comes first, and may hold anything
    return []


def is_lasting(pid: int) -> bool:
    """Whether it is part of a lasting ProcessTree, or comes from one: a proxy starts its server in a new session."""
    trees = list(_lasting)
    while trees and pid > 1:
        if any(tree.holds(pid) for tree in trees):
            return True
        pid = _parent_of(pid)
    return False


def _parent_of(pid: int) -> int:
    """0 if it has gone, and on Windows, where no process gets out of its job."""
    if sys.platform == "linux":
        if status := _status_of(pid):
            return int(status[1])
    elif sys.platform != "win32":
        import psutil

        with contextlib.suppress(psutil.Error):
            return int(psutil.Process(pid).ppid())
    return 0


def processes_given(variable: str, value: str) -> list[int]:
    """Other processes that were started with this variable. On Windows none gets out of its job."""
    entry, found = os.fsencode(f"{variable}={value}"), []
    if sys.platform == "linux":
        for name in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError), open(f"/proc/{name}/environ", "rb") as environment:
                if entry in environment.read().split(b"\0"):
                    found.append(int(name))
    elif sys.platform != "win32":
        import psutil

        everyone = psutil.process_iter(["environ"], {})
        found = [each.pid for each in everyone if each.info["environ"].get(variable) == value]
    return [pid for pid in found if pid != os.getpid()]


def end_process(pid: int, *, force: bool) -> None:
    """Windows cannot ask one process to end."""
    if force or sys.platform != "win32":
        with contextlib.suppress(OSError):
            os.kill(pid, getattr(signal, "SIGKILL", signal.SIGTERM) if force else signal.SIGTERM)


def split_command(line: str) -> list[str]:
    """Into words. On Windows a backslash is part of a path, and escapes nothing."""
    words = shlex.shlex(line, posix=True)
    words.whitespace_split, words.commenters = True, ""
    if sys.platform == "win32":
        words.escape = ""
    return list(words)


def can_fork() -> bool:
    """A forked worker needs nothing pickled, so any Python callable can be its target."""
    return sys.platform == "linux"


def prepare_stream(descriptor: int) -> None:
    """Make a descriptor fit for relaying: binary, blocking and, where it can be, roomy."""
    with contextlib.suppress(OSError):
        if sys.platform == "win32":
            import msvcrt

            msvcrt.setmode(descriptor, os.O_BINARY)
        else:
            os.set_blocking(descriptor, True)
        if sys.platform == "linux":
            import fcntl

            fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)


def allow_many_open_files() -> None:
    """A relayed stream takes two descriptors, and a shell's usual limit is 256 or 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
        if 0 <= soft < wanted:
            with contextlib.suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def obey_parent() -> None:
    """For a worker process. Ctrl-C and a hang-up reach it too, but it is the parent that decides what stops."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_DFL if number == signal.SIGTERM else lambda number, frame: None)
    end_with_parent()


def end_with_parent() -> None:
    """For a worker process, which would otherwise wait for work for ever if its parent were killed."""
    import multiprocessing
    import threading

    def watch(parent: multiprocessing.process.BaseProcess) -> None:
        if sys.platform == "win32":
            parent.join()
        else:  # a forked worker holds its elder siblings' pipes open, so `join` would not return
            while os.getppid() == parent.pid:
                threading.Event().wait(0.5)
        os._exit(1)

    if starter := multiprocessing.parent_process():
        threading.Thread(target=watch, args=(starter,), name="achaos-parent", daemon=True).start()
