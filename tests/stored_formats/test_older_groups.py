"""A joint or separation run that older rules grouped goes on with the groups that it stored."""

import json

import pytest

import jaxmer
from jaxmer.datasets import joint_data
from jaxmer.migrations import workdirs
from tests import ROOT


def test_a_joint_run_keeps_its_artists_only_if_older_rules_found_them():
    config = jaxmer.load_config(ROOT / "configs/joint.py").data
    stored = json.loads(json.dumps(joint_data.load(config).to_json()))
    for row in stored["examples"]:
        row["artist"] = "stored"
    assert "stored" not in {clip.artist for clip in joint_data.load(config, stored).examples}
    del stored["summary"]["grouping"]
    found = joint_data.load(config, stored)
    assert ({clip.group for clip in found.examples}, found.summary.grouping) == ({"stored"}, 1)


@pytest.mark.parametrize(
    ("more", "count", "kept"), [({}, 2, True), ({}, 3, False), ({"grouping": 2}, 2, False)]
)
def test_a_separation_run_keeps_its_split_while_it_has_as_many_tracks(more, count, kept):
    record = {"summary": {}, "tracks": [{"name": "a"}, {"name": "b"}], **more}
    assert workdirs.keeps_its_groups(record, count) is kept
