import csv
import io
import json

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxmer.errors import FileError
from jaxmer.readers import tables
from jaxmer.readers.tables import clips as clip_tables

CLASSES = ("negative", "neutral", "positive")
HEADER = ["text", "chords", "label", "song", "fold"]
ROWS = [
    ["Lamps, along the café wall", "G D/F#", "positive", "Harbour", "1"],
    ['"Wait," she said; I didn’t', "Em7", "negative", "Harbour", "1"],
    ["=SUM(A1)", "C", "neutral", "Sums", "2"],
]


def delimited(rows, **options):
    out = io.StringIO()
    csv.writer(out, **options).writerows(rows)
    return out.getvalue()


def workbook(rows):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the first worksheet"])
    sheet = book.create_sheet()
    for row in rows:
        sheet.append([int(cell) if cell.isdigit() else cell for cell in row])
    book.save(out := io.BytesIO())
    return out.getvalue()


def read(tmp_path, content, classes=CLASSES, **options):
    (tmp_path / "labels").write_bytes(content if isinstance(content, bytes) else content.encode())
    return clip_tables.read(tmp_path / "labels", classes, **options)


OBJECTS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
FORMS = {
    "csv": delimited([HEADER, *ROWS]),
    "semicolons": ("sep=;\n" + delimited([HEADER, *ROWS], delimiter=";")).encode("cp1252"),
    "tsv": delimited([HEADER, *ROWS], delimiter="\t").encode("utf-16"),
    "tsv without quoting": "\n".join(map("\t".join, [HEADER, *ROWS])),
    "old line ends": delimited([HEADER, *ROWS], lineterminator="\r").encode("utf-8-sig"),
    "title and gaps": delimited(
        [["My labels, 2026"], [], HEADER, [""] * 5, ROWS[0], [], HEADER, *ROWS[1:]]
    ),
    "other headings": delimited(
        [[" Lyric Line", "CHORDS", "Polarity", "Song title", "Fold"], *ROWS]
    ),
    "other spellings": delimited(
        [
            HEADER,
            *([t, c.replace(" ", ", "), f" {p.upper()} ", s, f"{f}.0"] for t, c, p, s, f in ROWS),
        ]
    ),
    "numbers": delimited(
        [HEADER, *([*row[:2], n, *row[3:]] for row, n in zip(ROWS, ("1", "-1", "0"), strict=True))]
    ),
    "json lines": "\n\n".join(
        json.dumps(o | {"chords": o["chords"].split(), "fold": int(o["fold"])}) for o in OBJECTS
    ),
    "json": json.dumps(OBJECTS, indent=1),
    "xlsx": workbook([["My labels"], [], HEADER, *ROWS]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_clips(tmp_path, form):
    clips = read(tmp_path, FORMS[form])
    assert [
        [
            c.lines[0].text,
            " ".join(c.lines[0].chords),
            c.lines[0].label,
            c.title,
            c.columns.get("fold", ""),
        ]
        for c in clips
    ] == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "labels: empty file"),
        ("text,chords,label\n", "labels: no labelled rows"),
        ("text,label\nla,positive\n", "labels:1: missing column: expected 'chords'"),
        ("text,chords,label,label\n", "labels:1: column occurs twice"),
        ("text,chords,label\nla,C,positive\n\nla,C,glad\n", "labels:4: unknown label: 'glad'"),
        ("text,chords,label\nla,C,0\nla,C,1\n", "labels:2: unknown label: '0'"),
        ("text,chords,label\nla,C Q7,positive\n", "labels:2: unreadable chords"),
        ("text,chords,label\nla, la,C,positive\n", "labels:2: too many cells"),
        (
            'text,chords,label\n"la,C,positive\nla,C,neutral\n',
            "labels:2: unreadable row: a quotation mark",
        ),
        ("text,chords,label,key\nla,C,positive,X\n", "labels:2: unreadable key"),
        ("text,chords,label,split\nla,C,positive,later\n", "labels:2: unknown split"),
        ("text,chords,label,fold\nla,C,positive,1\nla,C,neutral,\n", "labels:3: no fold"),
        ('{"text": "la"}\n{"text": \n', "labels:2: invalid JSON"),
        (b"PK\x03\x04 and no more", "not a readable xlsx"),
    ],
)
def test_faults_are_named_with_their_line(tmp_path, content, message):
    with pytest.raises(FileError, match=message):
        read(tmp_path, content)


def test_other_classes_columns_and_annotators(tmp_path):
    content = "text,chords,polarity,feel,Annotator 1,Annotator 2,key\nla,,positive,Calm,calm,wild,Am\nlo,N.C.,,,,,\n"
    first, second = read(tmp_path, content, ("calm", "wild"), column="Feel")
    found = (first.lines[0].label, clip_tables.annotations(first), str(first.declared_key))
    assert found == ("calm", ("calm", "wild"), "A:min")
    assert (second.lines[0].label, second.lines[0].cast) == ("", ())


cells = st.text("ab ,;\t|\"'é=", min_size=1, max_size=8).map(lambda text: f"{text}a".strip())


@given(st.lists(st.tuples(cells, cells), min_size=1, max_size=4), st.sampled_from(",;\t|"))
def test_what_the_csv_module_writes_reads_back(tmp_path_factory, rows, separator):
    path = tmp_path_factory.getbasetemp() / "table"
    path.write_text(delimited([("x", "y"), *rows], delimiter=separator), "utf-8")
    found = tables.read_table(path, {"x": ["x"], "y": ["y"]}, ["x", "y"])
    assert found == [(number, {"x": x, "y": y}) for number, (x, y) in enumerate(rows, 2)]
