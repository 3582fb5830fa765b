"""Text in a legacy encoding is read right, or refused as such. The lyrics are model-written."""

import contextlib

import pytest

from jaxmer.errors import FileError
from jaxmer.readers import files

WESTERN = [
    "I don’t know why you’re gone…\n“Come home,” she said – and left\nIt’s late",
    "A café in the rain, a naïve señorita\nDéjà vu with Björn\n© 2001 Lee Music™, £5 a song",
    "Ooooh ¡olé! it´s 30° tonight\n•••••• ———— ½ past ten\nRock’n’roll×2",
    "Je rêve à côté de la fenêtre\nOù est passé l’été, mon cœur ?\n«\xa0Ça ira\xa0», dit Noël",
    "Über die Brücke geh ich müde\nDie Straße ist so schön und spät\n„Grüße“ für dich",
    "¿Dónde estás, corazón?\nMañana vendré, mi niña\n¡Qué frío está el río aquí!",
    "Não há canção sem você\nMeu coração é um avião\nÀs vezes ponho ilusões no chão",
    "Perché la città è così vuota\nNon tornerò più lì\nÈ già sera",
    "Jag går längs ån på kvällen\nDär björkarna är gröna\nÅh, så länge än",
    "Jeg går på én øde vej\nVær så sød at høre\nBåden er væk",
    "Yö on pitkä ja pää on väsynyt\nJäätä järvellä, älä lähde\nHääyöllä sä näät",
    "Þú ert það eina sem ég á\nNóttin þýðir ekkert hér\nÉg bíð við ströndina, ævina á enda",
    "Zoë zingt één liedje\nHet café is geëindigd\nWe zijn naïef",
    "Què farà la lluna així?\nLa cançó és d’allò més trist\nCol·lecciono somnis",
    "Öö on pikk ja süda külm\nMa kõnnin üle jää\nŠokolaad on läinud",
]
_CHINESE = "我站在港口等你回来\n灯火照着空空的船\n风把歌声带到远方"
_RUSSIAN = "Я жду тебя у причала\nОгни погасли давно\nИ ветер поёт о доме"
_JAPANESE = "港であなたを待っている\n灯りが消えた夜の海\nサヨナラは言わないで"
_POLISH = "Czekam na ciebie, gdy zgasną światła\nŁódź już odpłynęła w noc\nWróć, proszę"
_CZECH = "Čekám na tebe u řeky\nSvětla už dávno zhasla\nVrať se domů, má lásko"
OTHER = [
    ("gbk", _CHINESE),
    ("big5", "我站在港口等你回來\n燈火照著空空的船\n風把歌聲帶到遠方"),
    ("shift_jis", _JAPANESE),
    ("euc_jp", _JAPANESE),
    ("iso2022_jp", _JAPANESE),
    ("euc_kr", "항구에서 너를 기다려\n불빛은 모두 꺼지고\n바람만 노래를 하네"),
    ("euc_kr", "Oh baby 사랑해 all night long\nTake me 집으로 tonight\nI need you 지금"),
    ("cp1251", _RUSSIAN),
    ("koi8_r", _RUSSIAN),
    ("cp866", _RUSSIAN),
    ("cp1251", "Я чекаю біля моря\nЇї пісня лине вдаль\nВітер знає, де мій дім"),
    ("cp1253", "Σε περιμένω στο λιμάνι\nΤα φώτα έσβησαν αργά\nΓύρνα σπίτι απόψε"),
    ("cp1255", "אני מחכה לך בנמל\nהאורות כבו מזמן\nתחזרי הביתה"),
    ("cp1256", "أنتظرك عند الميناء\nوالأضواء قد انطفأت\nعودي إلى البيت"),
    ("cp874", "ฉันรอเธอที่ท่าเรือ\nไฟดับลงนานแล้ว\nกลับบ้านเถอะนะ"),
    ("cp1250", _POLISH),
    ("iso8859_2", _POLISH),
    ("cp1250", _CZECH),
    ("iso8859_2", _CZECH),
    ("cp1250", "Čakám ťa pri rieke\nĽúbim tú dlhú noc\nVráť sa, keď môžeš"),
    ("cp1250", "Čekam te kraj mora cijelu noć\nDođi kući, dušo\nSreća je daleko"),
    ("cp1250", "Várok rád a kikötőben\nHűvös szél fúj az éjben\nGyere haza előbb"),
    ("cp1250", "Te aştept în port, lângă mare\nLuminile s-au stins de-o viaţă\nÎntoarce-te acasă"),
    ("cp1254", "Işıklar söndü, bekliyorum limanda\nYağmur yağıyor içimde\nEve dön artık"),
    ("cp1257", "Aš laukiu tavęs prie jūros\nŠviesos užgeso vėlai\nGrįžk į namus, ačiū"),
    ("cp1257", "Es gaidu tevi ostā pie jūras\nVējš dzied tik klusā naktī\nNāc mājās, mīļā"),
    ("mac_roman", "Je rêve à côté de la fenêtre\nOù est passé l’été\nÇa ira, déjà"),
]


def forms(lyric):
    """The whole lyric, plain and as LRC, and then each line alone."""
    lines = lyric.split("\n")
    return [lyric, "".join(f"[00:0{n}.00]{line}\n" for n, line in enumerate(lines)), *lines]


def read(tmp_path, data):
    (tmp_path / "a").write_bytes(data)
    return files.read_text(tmp_path / "a")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16"])
def test_western_text_is_read(tmp_path, encoding):
    names = "Røyk, Sigurós and Mylène\n" + "We sing along the harbour wall\n" * 9
    for text in [names, "\n".join(WESTERN), *(form for lyric in WESTERN for form in forms(lyric))]:
        assert read(tmp_path, text.encode(encoding)) == text


@pytest.mark.parametrize(("encoding", "lyric"), OTHER, ids=[encoding for encoding, _ in OTHER])
def test_another_encoding_is_refused_as_one(tmp_path, encoding, lyric):
    for text in forms(lyric)[:2]:
        assert read(tmp_path, text.encode()) == read(tmp_path, text.encode("utf-16")) == text
        with pytest.raises(FileError, match=r"a: unsupported text encoding: .* save it as UTF-8"):
            read(tmp_path, text.encode(encoding))


def test_few_single_lines_are_garbled(tmp_path):
    """A Croatian `č` is the byte of an Italian `è`, so one line may be too little to tell by."""
    garbled = 0
    for encoding, lyric in OTHER:
        for line in forms(lyric)[2:]:
            with contextlib.suppress(FileError):
                garbled += read(tmp_path, line.encode(encoding)) != line
    assert garbled <= 6


@pytest.mark.parametrize("text", ["I don’t go 😢", "Déjà vu 😢", "Home 😢"])
@pytest.mark.parametrize("cut", [1, 2])
def test_utf_8_that_was_cut_short_is_not_garbled(tmp_path, text, cut):
    with pytest.raises(FileError, match="unsupported text encoding"):
        read(tmp_path, text.encode()[:-cut])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_lone_surrogate_is_dropped(tmp_path, encoding):
    assert read(tmp_path, "a\ud83d b😢".encode(encoding, "surrogatepass")) == "a b😢"
