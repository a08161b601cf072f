"""Commands run as a user runs them, with every process that they start kept in view."""

import json
import os
import signal
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import psutil

from tests.support.helpers import ROOT

# Brings loopback up in an empty network namespace, runs a command, and counts its attempts to leave.
SEALED = """
import fcntl, signal, socket, struct, subprocess, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 0x41))
signal.signal(signal.SIGINT, lambda *_: None)
status = subprocess.call(sys.argv[1:])
names, values = (line.split() for line in open("/proc/net/snmp") if line.startswith("Ip:"))
print("attempts to leave:", values[names.index("OutNoRoutes")], file=sys.stderr)
sys.exit(status)
"""
AS_ROOT = [] if os.geteuid() == 0 else ["--map-root-user"]
AS_USER = [] if os.geteuid() == 0 else ["--user", "--preserve-credentials"]
UNSHARE = ["unshare", "--net", *AS_ROOT]
RAYS_AGENTS = ("ray::DashboardAgent", "ray::RuntimeEnvAgent")  # after a SIGKILL they take a minute to leave
HOST = SimpleNamespace(enter=[])
"""To be beside it is to be where the tests are, and their servers on loopback."""
CAN_SEAL = subprocess.run(" ".join([*UNSHARE, "true"]), shell=True, capture_output=True).returncode == 0


class Started:
    """A command in a session and, where that can be, a network of its own, or in that of the one it is `beside`.

    Its descendants are known by a mark in their environment.
    """

    def __init__(self, arguments, folder, environment, cwd=ROOT, beside=None):
        self.mark = uuid.uuid4().hex
        self.out_file, self.err_file = folder / f"{self.mark}.out", folder / f"{self.mark}.err"
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        network = beside.enter if beside else [*UNSHARE, sys.executable, "-c", SEALED]
        with self.out_file.open("w") as out, self.err_file.open("w") as err:
            self.process = subprocess.Popen(
                [str(argument) for argument in [*(network if CAN_SEAL else []), *arguments]],
                cwd=cwd,
                env={**os.environ, "PATH": path, "PYTHONUNBUFFERED": "1", **environment, "TEST_MARK": self.mark},
                stdout=out,
                stderr=err,
                start_new_session=True,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's & ignores it
            )
        self.seen, self.enter = {}, ["nsenter", "--net", *AS_USER, "--target", self.process.pid]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def kill(self):
        for process in self.alive():
            with suppress(psutil.Error):
                process.kill()
        self.process.kill()
        self.process.wait()

    @property
    def out(self):
        return self.out_file.read_text()

    @property
    def err(self):
        return self.err_file.read_text()

    @property
    def facts(self):
        return json.loads(self.out)

    def alive(self):
        """Ray's workers overwrite their environment with their title, so descendants are remembered too."""
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("TEST_MARK") == self.mark:
                    self.seen |= {each.pid: each for each in [process, *process.children(recursive=True)]}
        return [process for process in self.seen.values() if _runs(process)]

    def wait_until(self, condition, seconds=300):
        deadline, pause = time.monotonic() + seconds, 0.01
        while not condition():
            assert time.monotonic() < deadline, f"gave up waiting\n{self.out}\n{self.err}"
            self.alive()
            time.sleep(pause := min(0.5, 2 * pause))

    def wait_for(self, condition):
        """For something that must happen while the command runs."""
        self.wait_until(lambda: condition() or self.process.poll() is not None)
        assert condition(), f"it ended first\n{self.out}\n{self.err}"

    def finish(self, status=0):
        self.wait_until(lambda: self.process.poll() is not None)
        assert self.process.returncode == status, f"{self.out}\n{self.err}"
        return self

    def assert_nothing_is_left(self, but=()):
        def left():
            return [name for name in map(_title, self.alive()) if name and not name.startswith(but)]

        with suppress(AssertionError):
            self.wait_until(lambda: not left(), seconds=15)
        assert not (still_there := left()), still_there

    def named(self, title):
        return [process for process in self.alive() if title in _title(process)]

    def by_program(self):
        found = {}
        for process in self.alive():
            with suppress(psutil.Error):
                found[process.name()] = process
        return found

    def listening(self, processes=None):
        """Each TCP address that one of its processes listens on, also inside a namespace."""
        found = set()
        for process in processes or self.alive():
            with suppress(psutil.Error, OSError):
                sockets = set(map(_opened, Path(f"/proc/{process.pid}/fd").iterdir()))
                for table in ("tcp", "tcp6"):
                    rows = [
                        line.split() for line in Path(f"/proc/{process.pid}/net/{table}").read_text().splitlines()[1:]
                    ]
                    found |= {row[1] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets}
        return found


def _title(process):
    with suppress(psutil.Error):
        return " ".join(process.cmdline())
    return ""


def _opened(descriptor):
    with suppress(OSError):
        return descriptor.readlink().name
    return ""


def _runs(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
