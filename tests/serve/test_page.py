"""The web page in Chromium, against a real server."""

import base64

import pytest
from PIL import Image
from selenium.webdriver import Keys

from tests.pictures import jpeg, picture, write_pictures
from tests.serve.conftest import MARKUP_NAME
from tests.serve.running import serving

pytestmark = pytest.mark.browser


def paths(hits):
    return [hit.path for hit in hits]


def test_the_token_leaves_the_address_and_survives_a_reload(page, server):
    assert page.driver.current_url == server.url
    page.driver.refresh()
    page.one(".mosaic img.loaded")
    loaded = page.run("return performance.getEntriesByType('resource').map(entry => entry.name)")
    assert all(name.startswith(server.url) for name in loaded)


def test_a_user_without_the_token_is_asked_for_it(page, server):
    page.driver.delete_all_cookies()
    page.driver.refresh()
    page.one("[name=token]").send_keys("wrong", Keys.ENTER)
    page.shows("not this server's token")
    page.one("[name=token]").send_keys(server.token, Keys.ENTER)
    page.one(".mosaic")


def test_browsing_leads_to_a_search_and_back(page, server):
    leaf = server.client.browse(server.client.browse().branches[0].node)
    page.one(".mosaic").click()
    assert page.hits() == paths(leaf.entries)
    page.one(".tile a.frame").click()
    assert page.hits() == paths(server.client.search_id(leaf.entries[0].id, k=40))
    page.driver.back()
    page.until(lambda: page.hits() == paths(leaf.entries))
    page.driver.back()
    page.one(".mosaic")


def test_a_crop_is_outlined_in_the_hit_and_in_the_query(page, changing, photos, tmp_path):
    """With the default recipe: the few keypoints of the shared server's do not reach a crop's edges."""
    query = Image.new("RGB", (352, 256), "white")
    query.paste(Image.fromarray(picture(7)[32:160, 64:240]), (160, 100))
    query.save(tmp_path / "framed.png")
    page.driver.get(f"{changing.url}?token={changing.token}")
    page.one(".mosaic, .tile")
    page.pick(tmp_path / "framed.png")
    page.until(lambda: page.hits()[0] == str(photos / "7.jpg") and page.all(".tile polygon"))
    hit = changing.client.search(tmp_path / "framed.png")[0]
    for part, width, points in ((".tile a.frame", 256, hit.outline), (".stage", 352, hit.query_outline)):
        frame, drawn, (xs, ys) = page.box(part), page.box(f"{part} polygon"), zip(*points, strict=True)
        sides = zip(("left", "top", "right", "bottom"), "xyxy", strict=True)
        box = [(drawn[side] - frame[origin]) * width / frame["width"] for side, origin in sides]
        assert box == pytest.approx([min(xs), min(ys), max(xs), max(ys)], abs=3)


def test_an_upload_is_still_there_after_going_back(page, albums):
    page.pick(albums / "home" / "7.jpg")
    first = page.hits()
    page.all(".tile a.frame")[3].click()
    assert page.hits()[0] == first[3]
    page.driver.back()
    page.until(lambda: page.hits() == first)
    page.driver.refresh()
    page.shows("Pick the file again")


@pytest.mark.parametrize("event", ["drop", "paste"])
def test_a_picture_can_be_dropped_or_pasted(page, albums, event):
    script = """
        const data = new DataTransfer();
        data.items.add(new File([Uint8Array.from(atob(arguments[0]), c => c.charCodeAt(0))], "a.jpg"));
        document.body.dispatchEvent(arguments[1] === "drop"
            ? new DragEvent("drop", {dataTransfer: data, bubbles: true})
            : Object.defineProperty(new Event("paste", {bubbles: true}), "clipboardData", {value: data}));
    """
    page.run(script, base64.b64encode(jpeg(picture(8))).decode(), event)
    assert page.hits()[0] == str(albums / "home" / "8.jpg")


@pytest.mark.parametrize("name", ["pair.png", "pair.tiff"])  # Chromium cannot show a TIFF
def test_a_box_searches_with_that_part(page, albums, tmp_path, name):
    pair = Image.new("RGB", (1024, 384))
    for left, seed in ((0, 4), (512, 1004)):
        pair.paste(Image.fromarray(picture(seed)).resize((512, 384)), (left, 0))
    pair.quantize().save(tmp_path / name)
    page.pick(tmp_path / name)
    for left, seed in ((0.02, 4), (0.52, 1004)):
        page.drag(".stage", (left, 0.05), (left + 0.46, 0.95))
        assert page.hits()[0] == str(albums / "home" / f"{seed}.jpg")
    region = [float(number) for number in page.params()["region"][0].split(",")]
    assert region == pytest.approx([532, 19, 471, 346], abs=10)
    page.click("Use the whole picture")
    assert "region" not in page.params()


def test_options_reach_the_server(page, server, albums):
    query = albums / "home" / "5.jpg"
    page.pick(query)
    page.click("Only verified")
    assert page.hits() == paths(server.client.search(query, 40, verified_only=True))
    page.one("[name=folder]").send_keys("trips")
    assert page.hits() == paths(server.client.search(query, 40, verified_only=True, folder=2))


def test_more_hits_are_added_once_each(page, server, albums):
    page.pick(albums / "home" / "5.jpg")
    page.click("Search every cluster")
    page.hits()
    page.click("Show more")
    page.until(lambda: len(page.hits()) > 40)
    assert len(set(page.hits())) == len(page.hits()) == server.client.status().images


def test_the_keyboard_does_it_all(page):
    page.one(".zone").send_keys(Keys.TAB)
    assert page.driver.switch_to.active_element == page.one(".filtered input")
    page.keys(Keys.TAB)
    page.keys(Keys.ARROW_RIGHT)
    assert page.driver.switch_to.active_element == page.all(".mosaic")[1]
    page.keys(Keys.ENTER)
    page.hits()
    page.one(".tile a.frame").send_keys(Keys.TAB)
    page.keys(Keys.ENTER)
    page.shows("Search from this picture")
    page.keys(Keys.ESCAPE)
    page.until(lambda: not page.run("return history.state.dialog"))
    page.one(".tile a.frame").send_keys(Keys.ENTER)
    page.until(lambda: page.one(".stage").is_displayed())
    page.keys(Keys.TAB)
    page.keys(Keys.ARROW_LEFT, Keys.ENTER)
    assert page.params()["region"] == ["64,48,128,96"]
    assert page.hits()
    page.keys(Keys.ESCAPE)
    assert "region" not in page.params()


def test_a_palette_is_mixed_and_a_hits_colour_is_searched(page, server):
    page.click("Colours")
    page.click("vivid red")
    page.click("dark blue")
    page.one("[type=range]").send_keys(Keys.END)
    red, blue = page.params()["color"]
    assert (red[7:], blue[7:], page.one("output").text) == (":95", ":5", "95%")
    hits = server.client.search_colors([red, blue], k=40)
    assert page.hits() == paths(hits)
    page.one(".tile .colors a").click()
    assert page.hits() == paths(server.client.search_colors([hits[0].colors[0].hex], k=40))


def test_duplicates_are_grouped_and_own_files_compared(page, tmp_path):
    page.click("Duplicates")
    page.shows("1 group")
    assert {name.text for name in page.all(".copy > bdi")} == {"5.jpg", "5 again.jpg", "5 small.jpg"}
    page.one("main [type=file]").send_keys("\n".join(map(str, write_pictures(tmp_path, [9, 9000]))))
    page.shows("1 of 2 files already in the index")
    page.until(lambda: len(page.all(".copy img.loaded")) == 2)


def test_a_file_name_stays_text(page, server, albums):
    hit = server.client.search(albums / "home" / MARKUP_NAME)[0]
    page.driver.get(f"{server.url}#/search?id={hit.id}")
    page.hits()
    page.run("document.querySelector('.expand').click()")
    assert page.one(".path").get_property("textContent") == hit.path
    assert not page.all("img[onerror]")


def test_loading_and_errors_are_shown(page, server, albums):
    with server.actors_paused():
        page.pick(albums / "home" / "broken.jpg")
        page.one("[role=progressbar]")
    page.shows("This file cannot be used")
    page.driver.get(f"{server.url}#/search?id=999999")
    page.shows("No longer here")
    page.run("localStorage.token = 'of an earlier server'")
    page.click("Browse")
    page.shows("Sign in again")


def test_an_empty_index_and_a_stopped_server_are_explained(browser, tmp_path):
    with serving(tmp_path, actors=1) as server:
        browser.driver.get(server.link)
        browser.shows("No pictures yet")
    browser.click("Colours")
    browser.shows("The server does not answer")


@pytest.mark.parametrize("view", ["browse", "search?id={}", "colors?color=%23ff0000:50", "duplicates"])
def test_nothing_overflows_a_phone(page, server, view):
    page.resize(340, 700, 2)
    page.driver.get(f"{server.url}#/{view.format(server.client.search(picture(1))[0].id)}")
    page.one("main [aria-busy=false] img")
    assert page.run("return document.documentElement.scrollWidth") == 340
