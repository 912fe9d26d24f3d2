"""Words, frames and pages through the server: the client against `Index`, and the page in Chromium."""

import pytest
from selenium.webdriver import Keys

from cbir_dist import Index, connect
from cbir_dist.errors import NotFoundError, UsageError
from cbir_dist.queries import Indexed
from tests.media import page as paper
from tests.media import shots, write_frames, write_video
from tests.networks.small import text_recipe
from tests.pictures import jpeg, picture, write_pictures
from tests.serve.running import serving


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    root = tmp_path_factory.mktemp("mixed").resolve()
    write_pictures(root / "files", range(12))
    write_video(root / "files" / "film.mp4", shots([5000, 6000, 7000]))
    write_frames(root / "files" / "paper.pdf", [paper(8000), paper(9000)])
    with Index(root / "index") as index:
        index.sync(root / "files", recipe=text_recipe(root))
        with serving(root / "index", actors=1) as server:
            yield index, server


@pytest.mark.slow
def test_the_client_gives_what_the_index_gives(mixed):
    index, server = mixed
    client, query = connect(server.url, server.token), jpeg(picture(9000))
    hit = index.search(query)[0]
    for call in (
        lambda side: side.search_text("a red bus", 3, where="format=jpeg"),
        lambda side: side.search_text("night", image=query),
        lambda side: side.search_text("night", image=Indexed(hit.id, hit.at)),
        lambda side: side.search(query, by="text"),
        lambda side: side.search_id(hit.id, at=hit.at),
        lambda side: side.thumbnail(hit.id, 200, hit.at),
        lambda side: side.entry(hit.id, hit.at),
    ):
        assert call(client) == call(index)
    assert hit.page == 2
    with pytest.raises(NotFoundError, match="no page 9"):
        client.thumbnail(hit.id, at=9)
    with pytest.raises(UsageError):
        client.thumbnail(hit.id, at=-1)


def captions(page):
    page.hits()
    return [caption.text for caption in page.all(".tile .caption bdi")]


@pytest.mark.browser
def test_the_page_searches_by_words_and_shows_frames(page, mixed, tmp_path):
    index, server = mixed

    def names(hits):
        return [hit.path.rpartition("/")[2] for hit in hits]

    assert not page.all(".words")
    page.driver.get(f"{server.url}?token={server.token}")
    page.one(".bar .words").send_keys("red <b>bus", Keys.ENTER)
    page.until(lambda: captions(page) == names(index.search_text("red <b>bus", 40)))

    (query := tmp_path / "shot.jpg").write_bytes(jpeg(list(shots([7000]))[2]))
    page.pick(query)
    page.until(lambda: page.one(".tile .place").text == "0:04" and page.all(".tile .badge"))
    page.one(".tile img.loaded")
    page.one(".tile a.frame").click()
    page.until(lambda: page.params().get("at") and page.one(".query img").get_property("naturalWidth") == 320)
    frame = Indexed(int(page.params()["id"][0]), float(page.params()["at"][0]))
    page.one(".panel .words").send_keys("night", Keys.ENTER)
    page.until(lambda: captions(page) == names(index.search_text("night", 40, image=frame)))
