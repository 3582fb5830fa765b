"""Runs jaxmer's commands on Linux, under as many of Windows's restrictions as Python can impose.

    python tests/without_posix.py '[["predict", "song.mp3"], ["--config=configs/joint.py"]]'

What only POSIX has is taken away. A file that is open cannot be renamed, replaced or deleted, and a
new name cannot hold the characters that Windows forbids. Compiled libraries escape these rules.
"""

import json
import os
import re
import signal
import sys
import warnings

# These come first, as they choose their code by the system's name, which stays Linux.
import filelock  # noqa: F401
import platformdirs  # noqa: F401
import psutil

MODULES = "fcntl resource pwd grp termios tty pty syslog uvloop array_record".split()
ATTRIBUTES = {
    os: """pread pwrite preadv pwritev fork forkpty register_at_fork getuid geteuid getgid getegid
        uname nice setsid killpg mkfifo statvfs fstatvfs pathconf sysconf chown fchown lockf sync
        fdatasync getloadavg posix_fadvise posix_fallocate sched_getaffinity sched_setaffinity
        O_NOFOLLOW O_NONBLOCK O_DIRECTORY O_CLOEXEC""".split(),
    signal: """SIGHUP SIGUSR1 SIGUSR2 SIGKILL SIGPIPE SIGALRM SIGQUIT SIGCHLD SIGSTOP SIGCONT alarm
        setitimer pause pthread_sigmask pthread_kill sigwait siginterrupt""".split(),
}
# Libraries need these on Linux, and have other code for Windows.
_FOR_LIBRARIES = {"register_at_fork", "O_NONBLOCK", "uname", "statvfs"}
_FORBIDDEN = re.compile(r'[\0-\x1f<>:"\\|?*]|[. ]$')


def _as_windows(event, args):
    """An audit hook. It exits, as jaxmer may rightly catch an `OSError`."""
    created, moved = (), ()
    if event == "os.mkdir" or (event == "open" and args[2] & os.O_CREAT):
        created = args[:1]
    elif event == "os.rename":
        created, moved = args[1:2], args[:2]
    elif event in ("os.remove", "shutil.rmtree"):
        moved = args[:1]
    for path in created:
        if not isinstance(path, int) and _FORBIDDEN.search(os.path.basename(os.fsdecode(path))):
            sys.exit(f"Windows forbids the name {path}")
    for path in (os.path.abspath(os.fsdecode(each)) for each in moved):
        if any(f"{file.path}/".startswith(f"{path}/") for file in psutil.Process().open_files()):
            sys.exit(f"Windows cannot move or delete {path}, which is open")


def restrict():
    for name in MODULES:
        sys.modules[name] = None
    for module, names in ATTRIBUTES.items():
        for name in set(names) - _FOR_LIBRARIES:
            delattr(module, name)
    warnings.filterwarnings("error", category=EncodingWarning, module="jaxmer")
    sys.addaudithook(_as_windows)


if __name__ == "__main__":
    restrict()
    from jaxmer import main

    for command in json.loads(sys.argv[1]):
        if main.main(command):
            sys.exit(f"{command} failed")
