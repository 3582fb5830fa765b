"""Tells text in Windows-1252 from text in another legacy encoding that was decoded as it.

Nearly any bytes decode as Windows-1252, and on a few lines of lyrics the detectors of encodings
garble Western text too often to be trusted. So another encoding is noticed, but not guessed at.
"""

import re

_PUNCTUATION = "\xa0\xad‘’“”„«»‹›´–—…•·©®™°×€"
_WORD = re.compile(rf"(?:[a-zA-Z]|[^\x00-\x7f{_PUNCTUATION}])+")
_GARBLED = re.compile(
    r"([^\x00-\x7f])(?!\1)([^\x00-\x7f])(?!\2)[^\x00-\x7f]"  # Other scripts give runs of these.
    r"|[a-z][À-ÞŽ]"  # A capital within a word.
    r"|[‚ƒ†‡ˆ‰˜¢¤¦¨¬¯±¶¸÷\x80-\x9f][^\W\d]|[^\W\d][¡-¨¬¯±¶¸¹¼-¿÷\x80-\x9f]"  # A sign glued to one.
)
_UTF_8 = re.compile(
    "â€|Ã[\xa1-\xaa\xb1-\xba¼]|ðŸ"
)  # Its quotes, accents and emoji, in a damaged file.
# The letters beyond ASCII of each language, by the encodings in which it is saved.
_WESTERN = (
    *("àâçéèêëîïôùûüœ", "äöüßé", "áéíóúüñ¿¡", "áàâãçéêíóôõúü", "àèéìíòóù", "åäöéü", "æøåéèóòô"),
    *("áðéíóúýþæöø", "àçèéíïòóúü", "äöõüšž", "áäéèëíïóöúü"),
)
_EASTERN = {
    ("cp1250", "iso8859_2"): (
        *("ąćęłńóśźż", "áčďéěíňóřšťúůýž", "áäčďéíĺľňóôŕšťúýž"),
        *("čćđšž", "áéíóöőúüű", "ăâîşţ"),
    ),
    ("cp1254",): ("âçğıîöşûü",),
    ("cp1257",): ("ąčęėįšųūž", "āčēģīķļņšūž"),
}
_LEAST_ACCENTED = 0.02  # Of an Eastern text's letters. A few foreign names make a smaller share.


def is_garbled(text: str) -> bool:
    """Whether text that was decoded as Windows-1252 or Latin-1 was saved in another encoding."""
    if _UTF_8.search(text):
        return True
    words = _WORD.findall(text)
    accented = [word for word in words if len(word) > 1 and not word.isascii()]
    if 2 * sum(len(w) for w in accented if _GARBLED.search(w)) > sum(map(len, accented)):
        return True
    letters = re.sub("[a-zA-Z]", "", "".join(accented))
    if len(letters) < _LEAST_ACCENTED * sum(map(len, words)) or _fits(letters, _WESTERN):
        return False
    data = letters.encode("cp1252", "ignore")
    return any(
        _fits(data.decode(encoding, "replace").replace("İ", "ı"), alphabets)
        for encodings, alphabets in _EASTERN.items()
        for encoding in encodings
    )


def _fits(letters: str, alphabets: tuple[str, ...]) -> bool:
    return any(map(set(letters.lower()).issubset, alphabets))
