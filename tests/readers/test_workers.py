from pathlib import Path

import numpy as np
import pytest
import soundfile

from jaxmer.errors import FileError
from jaxmer.readers import audio
from jaxmer.readers.audio import workers
from tests.sounds import encode, tone


@pytest.fixture
def started(monkeypatch, tmp_path):
    """The workers, which start at once. The working folder has a whole MP3 and a damaged one."""
    monkeypatch.chdir(tmp_path)
    data = encode(tmp_path / "whole.mp3", tone(440, 6, 44_100), 44_100).read_bytes()
    third = len(data) // 3
    Path("damagé.mp3").write_bytes(data[:third] + bytes(third) + data[2 * third :])
    found, start = [], workers._start
    monkeypatch.setattr(workers, "START_SECONDS", 0)
    monkeypatch.setattr(workers, "_start", lambda: found.append(start()) or found[-1])
    return found


def decoded(name, span=None):
    found = audio.Waveform(Path(name), span)
    return found.at(16_000).tobytes(), found.seconds, found.warnings


def test_a_worker_gives_what_the_thread_would_and_ends_with_its_pool(started, monkeypatch):
    Path("json.py").write_text("raise SystemExit")  # A folder of music holds no modules.
    cases = [("whole.mp3",), ("damagé.mp3",), ("whole.mp3", (1.0, 3.5)), ("whole.mp3", (2, None))]
    expected = [decoded(*case) for case in cases]
    assert not started
    assert "damagé.mp3 is damaged" in expected[1][2][0]
    monkeypatch.setattr(audio, "_whole", None)  # So this process can no longer decode.
    with workers.pool(1) as pool:
        assert [pool.submit(decoded, *case).result() for case in cases] == expected
    assert [worker.returncode for worker in started] == [0]


def test_a_bad_file_raises_its_own_error_and_the_worker_goes_on(started):
    soundfile.write("nan.wav", np.full(16_000, np.nan), 16_000, "FLOAT")
    with workers.pool(1) as pool:
        with pytest.raises(FileError, match=r"nan\.wav.*NaN"):
            pool.submit(decoded, "nan.wav").result()
        assert started[0].poll() is None
        assert pool.submit(decoded, "whole.mp3").result() == decoded("whole.mp3")


def test_a_thread_decodes_by_itself_once_its_worker_is_killed(started):
    with workers.pool(1) as pool:
        first = pool.submit(decoded, "whole.mp3").result()
        started[0].kill()
        assert [pool.submit(decoded, "whole.mp3").result() for _ in range(2)] == [first] * 2
    assert len(started) == 1
