"""The catalogue's page and the songs' pages, opened from disk in Chromium."""

import os
import re
import shutil
import time
from pathlib import Path

import pytest

from jaxmer.library import pages, playlists, search
from jaxmer.library.duplicates import Fingerprint
from jaxmer.reports import timeline
from tests import catalogues, sounds

HOSTILE = '</script><img src=x onerror="document.title=1"><!-- data -->\n#EXTINF'
FLAGS = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"


def test_a_songs_page_and_text_show_neutral_lines_terms_and_disagreement(tmp_path):
    (record,) = catalogues.records(tmp_path, 1)
    views = {"lyrics": {"valence": -0.6, "arousal": 0}, "audio": {"valence": 0.3, "arousal": 0}}
    for row in (record["song"], *record["timeline"]):
        row["by"] = views | {"audio": views["lyrics"]}
    record["timeline"][1] |= {"by": views, "mood": "neutral", "emotion": "fear", "text": "<b>a & b"}
    record["research_only"] = True
    page, text = timeline.page(record, tmp_path / "a.html", embed=False), timeline.text(record)
    assert re.findall(r'<bdi>(.*)</bdi> <span class="opposed">(.*?)<', page) == [
        ("&lt;b&gt;a &amp; b", "dark words over bright sound")
    ]
    assert re.search("0:02  neutral +fear", text)
    assert "for research only" in page
    assert "for research only" in text


@pytest.fixture(scope="module")
def catalogue(tmp_path_factory):
    folder = tmp_path_factory.mktemp("my #1 café")
    records = list(catalogues.records(folder, 120))
    records[0]["title"] = HOSTILE
    sounds.write(folder / "music/0.wav", sounds.tone(440, 8))
    catalogues.write(folder, records, shards=2, song_pages=True)
    return folder, records


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    webdriver = pytest.importorskip("selenium.webdriver")
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = [*FLAGS.split(), "host-resolver-rules=MAP * ~NOTFOUND", "mute-audio"]
    for flag in [*flags, "no-sandbox"] if os.geteuid() == 0 else flags:
        options.add_argument(f"--{flag}")
    downloads = tmp_path_factory.mktemp("downloads")
    options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        driver.downloads = downloads
        yield Browser(driver)


class Browser:
    def __init__(self, driver):
        from selenium.webdriver import ActionChains, Keys

        self.driver, self.keys, self.actions = driver, Keys, lambda: ActionChains(driver, 0)

    def open(self, path, width=1400, height=900, address=""):
        """A narrow window is a phone's, with a touch screen."""
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 500}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        self.driver.execute_cdp_cmd("Emulation.setTouchEmulationEnabled", {"enabled": width < 500})
        self.driver.get("about:blank")
        self.driver.get(path.as_uri() + address)

    def box(self, selector):
        return self.run(f"document.querySelector({selector!r}).getBoundingClientRect().toJSON()")

    def touch(self, *points):
        """Puts a finger on the first point, draws it through the others, and lifts it."""
        for at, points_down in enumerate([*([{"x": x, "y": y}] for x, y in points), []]):
            kind = "touchEnd" if not points_down else "touchMove" if at else "touchStart"
            event = {"type": kind, "touchPoints": points_down}
            self.driver.execute_cdp_cmd("Input.dispatchTouchEvent", event)

    def tap(self, selector):
        self.run(f"document.querySelector({selector!r}).scrollIntoView({{block: 'nearest'}})")
        box = self.box(selector)
        self.touch((box["x"] + box["width"] / 2, box["y"] + box["height"] / 2))

    def sees(self, selector):
        """Whether the middle of an element is on the screen, with nothing over it."""
        return self.driver.execute_script(
            """const wanted = document.querySelector(arguments[0]);
            const { x, y, width, height } = wanted?.getBoundingClientRect() ?? {};
            return wanted?.contains(document.elementFromPoint(x + width / 2, y + height / 2))""",
            selector,
        )

    def run(self, expression):
        return self.driver.execute_script(f"return {expression}")

    def one(self, selector):
        return self.driver.find_element("css selector", selector)

    def texts(self, selector):
        return self.run(f"[...document.querySelectorAll({selector!r})].map(e => e.textContent)")

    def press(self, *keys):
        self.actions().send_keys(*keys).perform()

    def wait(self, condition):
        for _ in range(600):
            if found := condition():
                return found
            time.sleep(0.1)
        raise AssertionError("the page did not get there")

    def save(self):
        self.one("#save").click()
        (path,) = self.wait(lambda: list(self.driver.downloads.glob("*.m3u8")))
        text = self.wait(path.read_text)
        path.unlink()
        return text


def titles(records):
    return [record["title"] for record in records]


@pytest.mark.slow
def test_search_filters_and_sorting_give_the_playlist_that_the_command_does(browser, catalogue):
    folder, records = catalogue
    browser.open(folder / "index.html")
    assert browser.one("#status").text == "120 songs"
    browser.press("/", "CAFE the")
    matching = [r for r in records if "café" in f"{r['title']} {r['artist']} {r['album']}".lower()]
    assert sorted(browser.texts("#list .title")) == sorted(titles(matching))
    browser.one("#clear").click()
    browser.one("#mood-chips .chip:nth-child(3)").click()
    browser.one("#sort").send_keys("Most sad")
    assert browser.save() == playlists.m3u8(search.playlist(folder, mood="sad", count=120))
    for tags in (["party"], ["calm", "dreamy"]):
        browser.open(folder / "index.html")
        for tag in tags:
            browser.one(f"#tag-chips .chip:nth-child({[*catalogues.TAGS].index(tag) + 1})").click()
        assert browser.save() == playlists.m3u8(search.playlist(folder, mood=tags, count=120))
    browser.one("#cap").send_keys("2")
    browser.driver.refresh()
    capped = search.playlist(folder, mood=tags, count=120, per_artist=2)
    assert (browser.save(), 12 < len(capped) <= 24) == (playlists.m3u8(capped), True)


@pytest.mark.slow
def test_the_page_lists_a_recording_once_as_the_commands_do(browser, tmp_path):
    records = list(catalogues.records(tmp_path, 8))
    for at, bits, bit_rate in (0, b"a", 1), (1, b"a", 2), (2, b"\x9e", 1), (3, b"\x9e", 2):
        records[at]["fingerprint"] = Fingerprint(bits * 128, 8, bit_rate)
    catalogues.write(tmp_path, records, shards=2)
    browser.open(tmp_path / "index.html")
    assert re.findall(r"(\d)\.wav", "".join(sorted(browser.save().split()))) == list("13567")
    marked = browser.run("[...document.querySelectorAll('.lack')].map(e => e.parentNode.innerText)")
    assert sorted(re.findall(r"(\d)copy", "".join(marked))) == ["0", "2"]
    browser.press("/", records[0]["title"], browser.keys.ENTER, browser.keys.ENTER)
    nearest = titles(search.similar(records[0]["id"], tmp_path))
    assert browser.texts("#neighbours button") == nearest
    browser.one("#more").click()
    browser.driver.refresh()
    assert browser.texts("#list .title") == [records[0]["title"], *nearest]
    tags = records[0]["song"]["tags"]
    assert browser.texts("#scores .shares span")[0] == max(tags, key=tags.get)


@pytest.mark.slow
def test_the_map_picks_songs_and_areas(browser, catalogue):
    folder, records = catalogue
    browser.open(folder / "index.html")
    canvas = browser.one("#map")
    corner = canvas.size["width"] // 2 - 2
    browser.actions().move_to_element(canvas).click_and_hold().move_by_offset(
        corner, -corner
    ).release().perform()
    left, _, bottom, _ = browser.run("state.area")
    assert (left, bottom) == pytest.approx((0, 0), abs=0.015)
    inside = [r for r in records if r["song"]["valence"] >= left and r["song"]["arousal"] >= bottom]
    assert sorted(browser.texts("#list .title")) == sorted(titles(inside))
    browser.press(*[browser.keys.RIGHT] * 20, browser.keys.ENTER)
    assert browser.texts("h2") == titles([max(inside, key=lambda r: r["song"]["valence"])])


@pytest.mark.slow
def test_by_keyboard_a_song_leads_to_its_player_neighbours_and_timeline(browser, catalogue):
    folder, records = catalogue
    keys = browser.keys
    browser.open(folder / "index.html")
    browser.press("/", "onerror", keys.DOWN, keys.ENTER)
    assert (browser.texts("h2"), browser.texts("img")) == ([HOSTILE], [])
    assert browser.wait(lambda: browser.run("player.duration")) == 8
    nearest = search.similar(records[0]["id"], folder, count=6)
    assert browser.texts("#neighbours button") == titles(nearest)
    browser.press(keys.ESCAPE)
    browser.actions().key_down(keys.SHIFT).send_keys(keys.TAB).key_up(keys.SHIFT).send_keys(
        " "
    ).perform()
    assert browser.save() == playlists.m3u8(records[:1])
    browser.one("#list .title").click()
    browser.one("#timeline").send_keys(keys.ENTER)
    browser.wait(lambda: browser.texts("h1") == [HOSTILE] and browser.run("player.duration"))
    browser.one("#lines tr:nth-child(3) button").send_keys(keys.ENTER)
    browser.run("player.pause(), player.currentTime = 4.5")
    browser.wait(lambda: browser.texts("[aria-current] button") == ["0:04"])
    browser.one("nav a").click()
    browser.wait(lambda: browser.texts("h2") == browser.texts("#list .title") == [HOSTILE])
    assert [
        e["message"] for e in browser.driver.get_log("browser") if e["source"] != "network"
    ] == []


@pytest.mark.slow
def test_the_players_keep_to_a_track_of_a_longer_recording(browser, tmp_path):
    records = list(catalogues.records(tmp_path, 2))
    records[0]["offset"] = 10.0  # It lasts 8 s.
    sounds.write(tmp_path / "music/0.wav", sounds.tone(440, 30))
    catalogues.write(tmp_path, records, song_pages=True)
    browser.open(tmp_path / "index.html")
    assert browser.save() == playlists.m3u8(sorted(records, key=lambda record: record["title"]))
    browser.run("choose(songs[0])")
    browser.wait(lambda: browser.run("player.currentTime") == 10)
    browser.open(next(tmp_path.glob("pages/0-*")))
    browser.wait(lambda: browser.run("player.currentTime") == 10)
    browser.one("#lines tr:nth-child(4) button").click()
    browser.wait(lambda: browser.texts("[aria-current] button") == ["0:06"])
    browser.wait(lambda: browser.run("player.paused && player.currentTime == 10"))


SEEN = """[$("search").value, $("sort").value, $("status").textContent, $("save").textContent,
    $("details").hidden || $("title").textContent, edges.map(edge => edge.value),
    [...document.querySelectorAll("[aria-pressed=true]")].map(button => button.textContent),
    [...$("list").rows].map(row => [row.textContent, row.querySelector("input").checked])]"""


@pytest.mark.slow
def test_back_forward_and_reload_restore_every_step(browser, catalogue):
    folder, records = catalogue
    browser.open(folder / "index.html")
    steps = [browser.run(SEEN)]
    tick = "#list tr:nth-child({}) input".format
    for selector in (
        *("#next", "#search", "th:nth-child(4) button", "#reverse", "#tag-chips .chip"),
        *("#mood-chips .chip", "#map", tick(2), tick(1), "#list .title"),
    ):
        if selector == "#search":
            browser.one(selector).send_keys("the r")
        elif selector == "#map":
            canvas = browser.one(selector)
            drag = browser.actions().move_to_element_with_offset(canvas, -40, 40).click_and_hold()
            drag.move_by_offset(200, -200).release().perform()
        else:
            browser.run(f"document.querySelector({selector!r}).click()")
        steps.append(browser.run(SEEN))
        assert steps[-1] != steps[-2]
    named = {record["title"]: record for record in records}
    ticked = playlists.m3u8([named[title] for title in browser.texts("#list .title")[1::-1]])
    browser.one("#timeline").click()
    browser.wait(lambda: browser.texts("#lines"))
    for seen in reversed(steps):
        browser.driver.back()
        browser.wait(lambda seen=seen: browser.run(SEEN) == seen)
    for seen in steps[1:]:
        browser.driver.forward()
        browser.wait(lambda seen=seen: browser.run(SEEN) == seen)
    browser.driver.refresh()
    assert browser.run(SEEN) == steps[-1]
    browser.press(browser.keys.ESCAPE)
    assert browser.run("document.activeElement.textContent") == steps[-1][4]
    assert browser.save() == ticked
    stale = "#gone?sort=Similarity&like=gone&ticked=gone&tag=x&area=x&page=-3&%ff"
    browser.open(folder / "index.html", address=stale)
    assert browser.run(SEEN) == steps[0]


@pytest.mark.slow
def test_on_a_phone_the_map_selects_and_the_music_outlasts_its_sheet(browser, catalogue):
    folder, records = catalogue
    browser.open(folder / "index.html", 390, 660)
    box = browser.box("#map")
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    browser.touch(*((x + 8 * step, y + 25 * (2 - step)) for step in range(6)))
    left, right, bottom, top = browser.run("state.area")
    assert (left, top - bottom) == pytest.approx((0, (right - left) * 125 / 40), abs=0.05)
    places = [(r["song"]["valence"], r["song"]["arousal"], r["title"]) for r in records]
    inside = [title for v, a, title in places if left <= v <= right and bottom <= a <= top]
    assert sorted(browser.texts("#list .title")) == sorted(inside) != []
    browser.open(folder / "index.html", 390, 660, "#?search=onerror")
    browser.tap("#list .title")
    browser.wait(lambda: browser.sees("audio"))
    assert browser.sees("#list .title")
    browser.run("player.loop = true, player.play()")
    browser.tap("#close")
    browser.wait(lambda: browser.sees("#stop"))
    assert browser.run("[player.paused, document.activeElement.textContent]") == [False, HOSTILE]
    browser.driver.back()
    browser.wait(lambda: browser.sees("#close"))
    assert not browser.run("player.paused")
    browser.tap("#more")
    browser.wait(lambda: browser.sees("#list tr:nth-child(3)"))
    assert browser.one("#status").text == "120 songs"


@pytest.mark.slow
@pytest.mark.parametrize("moved", ["both", "catalogue"])
def test_a_playlist_names_the_recordings_after_a_move(browser, tmp_path, moved):
    old, new = tmp_path / "old", tmp_path / "new #1 é" / "deeper"
    records = list(catalogues.records(old, 3))
    records[2]["audio"] = str(tmp_path / "another disk/2.wav")
    for record in records[1:]:  # The first has gone.
        sounds.write(Path(record["audio"]), sounds.tone(440))
    (old / "out").mkdir()
    catalogues.write(old / "out", records)
    os.renames(*((old, new) if moved == "both" else (old / "out", new / "out")))
    browser.open(new / "out/index.html")
    music = (new if moved == "both" else old) / "music"
    wanted = {str(music / "0.wav"), str(music / "1.wav"), records[2]["audio"]}
    assert set(browser.save().splitlines()[2::2]) == wanted
    browser.one("#relative").click()
    relative = {os.path.relpath(path, new / "out") for path in wanted}
    assert set(browser.save().splitlines()[2::2]) == relative


@pytest.mark.slow
def test_search_ignores_case_accents_and_punctuation(browser, tmp_path):
    typed = {
        "AC-DC": ["AC/DC", "acdc", "ac dc", "AC\u2010DC"],
        "Don\u2019t Stop": ["don't", "dont", "don\u00b4t", "don\u02bct - stop", '"Don\'t Stop"'],
        "Rock 'n' Roll": ["\u2018n\u2019 roll", "rock-n-roll"],
        "Sigur Rós & Mø": ["ros and mo", "RO\u0301S & MØ", "\uff53igur"],
        "Straße, Łódź, Işık": ["strasse lodz isik", "STRAẞE"],
        "Jay Z": ["jay-z"],
        "R.E.M.": ["rem"],
        "ΟΔΟΣ": ["οδός"],
        "!!!": ["!!!"],
    }
    records = list(catalogues.records(tmp_path, len(typed)))
    for record, title in zip(records, typed, strict=True):
        record |= {"title": title, "artist": None, "album": None}
    catalogues.write(tmp_path, records)
    browser.open(tmp_path / "index.html")
    for title, searches in typed.items():
        for text in searches:
            browser.driver.execute_script("go({search: arguments[0]})", text)
            assert browser.texts("#list .title") == [title], text


@pytest.mark.slow
def test_the_catalogue_explains_what_is_missing_and_rounds_as_a_songs_page_does(browser, tmp_path):
    records = list(catalogues.records(tmp_path, 5))
    song = records[0]["song"]
    song |= {"valence": 0.1149, "arousal": -0.003, "neutral": 0.125}
    song["by"] = {n: {"valence": -0.375, "arousal": 0.625} for n in ("audio", "lyrics")}
    song["tags"] = {"calm": 0.614996, "dreamy": 0.145, "happy": 0.205, "party": 0.014999}
    records[4]["warnings"] = ["4.wav: corrupt audio"]
    failure = {"id": "a", "path": "a", "status": "error", "error": "<a>.mp3: empty audio file"}
    catalogues.write(tmp_path, [*records, failure | {"model": "made up (0)"}], song_pages=True)
    browser.open(tmp_path / "index.html")
    assert browser.texts("#failed li") == [failure["error"]]
    assert browser.texts("#left-out, .lack") == ["Of these, 1 with no recording.", "no recording"]
    browser.one(".lack").click()
    assert re.search("(?s)has no recording.*4.wav: corrupt audio", browser.one("#notes").text)
    browser.run("choose(songs[0])")
    numbers = []
    for _ in range(2):
        numbers.append(
            sorted(re.findall(r"[+-]\d\.\d\d|\d+%", " ".join(browser.texts("#scores *"))))
        )
        browser.open(next(tmp_path.glob("pages/0-*")))
    assert set(numbers[0]) == set(numbers[1]) >= {"+0.11", "-0.00", "12%", "+0.62", "61%", "1%"}


@pytest.mark.slow
@pytest.mark.parametrize("size", [(1366, 657), (390, 660), (1400, 900)])
def test_a_songs_page_follows_the_line_unless_the_user_reads_ahead(browser, tmp_path, size):
    (record,) = catalogues.records(tmp_path, 1, lines=80)
    sounds.write(tmp_path / "music/0.wav", sounds.tone(440, 160, 8_000), 8_000)
    (path := tmp_path / "a.html").write_text(timeline.page(record, path, embed=False))
    browser.open(path, *size)

    def reach(line):
        browser.run(f"player.currentTime = {2 * line + 1}")
        browser.wait(lambda: browser.run(f"rows[{line}].ariaCurrent"))
        assert browser.sees("audio")
        return browser.sees("[aria-current]")

    browser.wait(lambda: browser.run("player.duration"))
    assert (browser.run("scrollY"), browser.sees("audio")) == (0, True)
    assert all(map(reach, (0, 8, 9, 20)))
    if size[0] < 500:
        browser.touch(*((200, y) for y in (550, 450, 350, 250, 150, 100, 100)))
    else:
        browser.actions().scroll_by_amount(0, 700).perform()
    browser.wait(lambda: browser.sees("#follow"))
    browser.wait(lambda: browser.run("scrollY") == (time.sleep(0.2) or browser.run("scrollY")))
    place = browser.run("scrollY")
    assert (reach(21), reach(22), browser.run("scrollY")) == (False, False, place)
    browser.one("#follow").click()
    assert (browser.sees("[aria-current]"), reach(79), reach(3)) == (True, True, True)


@pytest.mark.slow
def test_chromium_plays_just_the_formats_that_the_command_expects(browser, tmp_path):
    formats = "alac.m4a aac.m4a wmav2.wma pcm_s16be.aiff wavpack.wv mp2.mp2 ac3.m4a flac.oga"
    formats += " libmp3lame.mp3 aac.aac flac.flac libopus.opus libopus.webm flac.mka alac.mka"
    formats += " pcm_s16le.mka pcm_s16le.caf pcm_s16le.w64 libmp3lame.wav adpcm_ms.wav flac.mp4"
    formats += " pcm_u8.wav pcm_s24le.wav pcm_s32le.wav pcm_f32le.wav pcm_f64le.wav pcm_alaw.wav"
    catalogues.made_up(tmp_path, 2)
    browser.open(tmp_path / "index.html")
    expected, played = {}, {}
    for name in formats.split():
        path = sounds.encode(
            tmp_path / name, sounds.tone(440, 1, 48_000), 48_000, codec=name.partition(".")[0]
        )
        expected[name], played[name] = (
            not timeline.unplayable(path),
            browser.run(f"loads({name!r})"),
        )
    assert expected == played
    assert (played["aac.m4a"], played["alac.m4a"]) == (True, False)


@pytest.mark.slow
def test_a_page_without_its_recording_plays_the_file_that_is_chosen(browser, tmp_path, monkeypatch):
    (record,) = catalogues.records(tmp_path, 1)
    sound = sounds.write(tmp_path / "music/0.wav", sounds.tone(440, 8))
    monkeypatch.setattr(timeline, "_EMBEDDED_BYTES", 1_000)
    (path := tmp_path / "a.html").write_text(timeline.page(record, path, embed=True))
    browser.open(path)
    browser.wait(lambda: browser.sees("#unplayable"))
    browser.one("#unplayable input").send_keys(str(sound))
    assert browser.wait(lambda: browser.run("player.duration")) == 8


@pytest.mark.slow
def test_a_phone_shows_every_score(browser, catalogue):
    folder, _ = catalogue
    for path, cells in (
        (folder / "index.html", "#list"),
        (next(folder.glob("pages/0-*")), "#lines"),
    ):
        browser.open(path, width=340)
        assert browser.run("document.documentElement.scrollWidth <= innerWidth")
        for name in ("valence", "arousal"):
            cell = browser.one(f"{cells} [data-label={name}]")
            assert re.fullmatch(r"[+−-]\d\.\d\d", cell.text)


@pytest.mark.slow
def test_vectors_that_are_made_shorter_keep_the_neighbours(browser, tmp_path, monkeypatch):
    records = list(catalogues.records(tmp_path, 100))
    for record in records:  # The vectors have more numbers than dimensions.
        record["vectors"] = {
            n: v[:8].repeat(4) / 2 / (v[:8] @ v[:8]) ** 0.5 for n, v in record["vectors"].items()
        }
    monkeypatch.setattr(pages, "VECTOR_BYTES", 160 * 8)
    catalogues.write(tmp_path, records)
    browser.open(tmp_path / "index.html")
    browser.run("choose(songs[1])")
    assert browser.one("[data-vectors]").get_attribute("data-width") == "8"
    assert browser.texts("#neighbours button") == titles(
        search.similar(records[1]["id"], tmp_path, count=6)
    )
