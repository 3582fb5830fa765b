import io
import logging
import sys

import pytest
import tqdm.std

from jaxmer.log import logger
from jaxmer.progress import progress


@pytest.fixture
def log(monkeypatch, caplog):
    monkeypatch.setattr(logger, "handlers", [])  # Undoes what an earlier command set up.
    monkeypatch.setattr(logger, "propagate", True)
    caplog.set_level(logging.INFO, logger.name)
    return caplog


def work(monkeypatch, songs, seconds_each):
    now = [0.0]
    monkeypatch.setattr(tqdm.std, "time", lambda: now[0])
    for _ in progress(range(songs), "Aligning"):
        now[0] += seconds_each


def test_a_log_gets_a_line_each_minute_with_the_time_left(monkeypatch, log, capsys):
    work(monkeypatch, songs=10, seconds_each=20)
    assert [x.split(",")[0] for x in log.messages] == [
        "Aligning:  30% 3/10 [01:00<02:20",
        "Aligning:  60% 6/10 [02:00<01:20",
        "Aligning:  90% 9/10 [03:00<00:20",
    ]
    assert capsys.readouterr().err == ""


def test_a_log_gets_nothing_of_work_under_a_minute(monkeypatch, log):
    work(monkeypatch, songs=10, seconds_each=5)
    assert log.messages == []


def test_a_terminal_gets_a_bar_and_no_messages(monkeypatch, log):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    work(monkeypatch, songs=10, seconds_each=20)
    assert "| 5/10 [01:40<01:40" in terminal.getvalue()
    assert log.messages == []
