"""The catalogue's page and the songs' pages, opened from disk in Chromium."""

import os
import re
import shutil
import time

import pytest

from jaxmer.library import pages, search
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

    def open(self, path, width=1400):
        size = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        self.driver.get("about:blank")
        self.driver.get(path.as_uri())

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
    assert browser.save() == search.m3u8(search.playlist(folder, mood="sad", count=120))
    for tags in (["party"], ["calm", "dreamy"]):
        browser.one("#clear").click()
        for tag in tags:
            browser.one(f"#tag-chips .chip:nth-child({[*catalogues.TAGS].index(tag) + 1})").click()
        assert browser.save() == search.m3u8(search.playlist(folder, mood=tags, count=120))


@pytest.mark.slow
def test_the_page_lists_a_recording_once_as_the_commands_do(browser, tmp_path):
    records = list(catalogues.records(tmp_path, 8))
    for at, bits, bit_rate in (0, b"a", 1), (1, b"a", 2), (2, b"\x9e", 1), (3, b"\x9e", 2):
        records[at]["fingerprint"] = Fingerprint(bits * 128, 8, bit_rate)
    catalogues.write(tmp_path, records, shards=2)
    browser.open(tmp_path / "index.html")
    assert re.findall(r"(\d)\.wav", "".join(sorted(browser.save().split()))) == list("13567")
    browser.run("choose(songs[0])")
    assert browser.texts("#neighbours button") == titles(search.similar(records[0]["id"], tmp_path))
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
    assert browser.save() == search.m3u8(records[:1])
    browser.one("#list .title").click()
    browser.one("#timeline").send_keys(keys.ENTER)
    browser.wait(lambda: browser.texts("h1") == [HOSTILE] and browser.run("player.duration"))
    browser.one("#lines tr:nth-child(3) button").send_keys(keys.ENTER)
    browser.run("player.pause(), player.currentTime = 4.5")
    browser.wait(lambda: browser.texts("[aria-current] button") == ["0:04"])
    browser.one("nav a").click()
    browser.wait(lambda: browser.texts("h2") == [HOSTILE])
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
    assert browser.save() == search.m3u8(sorted(records, key=lambda record: record["title"]))
    browser.run("choose(songs[0])")
    browser.wait(lambda: browser.run("player.currentTime") == 10)
    browser.open(next(tmp_path.glob("pages/0-*")))
    browser.wait(lambda: browser.run("player.currentTime") == 10)
    browser.one("#lines tr:nth-child(4) button").click()
    browser.wait(lambda: browser.texts("[aria-current] button") == ["0:06"])
    browser.wait(lambda: browser.run("player.paused && player.currentTime == 10"))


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
