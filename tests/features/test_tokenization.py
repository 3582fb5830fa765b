"""Token ids are the same with each supported release of `tokenizers`."""

import json

import hypothesis
import hypothesis.strategies as st
import pytest
import tokenizers

from jaxmer.features import encoders, hub

PIECES = "[PAD] [UNK] [CLS] [SEP] [MASK] cafe Café love ##d ##s , ' t don 愛 a ##a".split()


@pytest.mark.parametrize(
    ("text", "lowercase", "expected"),
    [
        ("", True, ""),
        ("Café, LOVED", True, "cafe , love ##d"),
        ("Café, LOVED loves", False, "Café , [UNK] love ##s"),
        ("don't\tlo\u200bve\xa0lovely", True, "don ' t love [UNK]"),
        ("love愛love🎵", True, "love 愛 [UNK]"),
        ("a[MASK]a", True, "a [MASK] a"),
        ("a" * 100, True, "a" + " ##a" * 99),
        ("a" * 101, True, "[UNK]"),
    ],
)
def test_wordpiece(text, lowercase, expected):
    found = hub.wordpiece(PIECES, lowercase).encode(text).ids
    assert [PIECES[at] for at in found] == ["[CLS]", *expected.split(), "[SEP]"]


@pytest.mark.skipif(
    not hasattr(tokenizers, "BertWordPieceTokenizer"), reason="the reference is in tokenizers 0"
)
@hypothesis.given(st.lists(st.sampled_from([*PIECES, " "]) | st.text(max_size=3)), st.booleans())
def test_wordpiece_matches_the_reference(parts, lowercase):
    ids, text = {piece: at for at, piece in enumerate(PIECES)}, "".join(parts)
    expected = tokenizers.BertWordPieceTokenizer(ids, lowercase=lowercase).encode(text).ids
    assert hub.wordpiece(PIECES, lowercase).encode(text).ids == expected


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_only_a_line_feed_ends_a_piece_of_vocab_txt(tmp_path, end):
    pieces = ["x\u2028y", *PIECES]
    (tmp_path / "vocab.txt").write_bytes("".join(piece + end for piece in pieces).encode())
    found = encoders.TextEncoder(str(tmp_path)).tokenizer.get_vocab()
    assert found == {piece: at for at, piece in enumerate(pieces)}


def test_the_padding_and_truncation_of_a_tokenizer_json_are_ignored(tmp_path):
    padding = {"strategy": {"Fixed": 8}, "pad_id": 0, "pad_type_id": 0, "pad_token": "[UNK]"}
    description = {
        "version": "1.0",
        "truncation": {"max_length": 2, "strategy": "LongestFirst", "stride": 0},
        "padding": padding | {"direction": "Right", "pad_to_multiple_of": None},
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": {"type": "WordLevel", "vocab": {"[UNK]": 0, "la": 1}, "unk_token": "[UNK]"},
    }
    (path := tmp_path / "tokenizer.json").write_text(json.dumps(description))
    found = hub.read_tokenizer(path).encode_batch(["la la lo la", "la"])
    assert [encoding.ids for encoding in found] == [[1, 1, 0, 1], [1]]
