"""A machine whose only network is loopback, with an emulator of Google Cloud Storage on it."""

import contextlib
import importlib.util
import subprocess
import sys

import pytest

from tests.namespaces import Machine, wait_for

BUCKET = "bucket"
VARIABLES = {
    "STORAGE_EMULATOR_HOST": "http://127.0.0.1:9023",
    "FSSPEC_GS_TOKEN": "anon",
    "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",  # It asks over gRPC, which the emulator lacks.
}


@contextlib.contextmanager
def machine():
    """A program on it that has `VARIABLES` reaches `gs://bucket` through the real gcsfs."""
    if not importlib.util.find_spec("gcp_storage_emulator"):
        pytest.skip("needs gcp-storage-emulator")
    with Machine() as found:
        options = ["--host=127.0.0.1", "--port=9023", "--in-memory", f"--default-bucket={BUCKET}"]
        found.start(sys.executable, "-m", "gcp_storage_emulator", "start", *options)
        knock = found.command("bash", "-c", ": </dev/tcp/127.0.0.1/9023")
        wait_for(
            lambda: not subprocess.run(knock, capture_output=True).returncode, "the emulator", 60
        )
        yield found
