"""The API as any HTTP client meets it."""

import hashlib
import io
import math
import os
import random
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote, urlsplit

import pytest
from PIL import Image

from cbir_dist import Index, errors
from cbir_dist.client import protocol
from tests.pictures import jpeg, picture, write_pictures
from tests.serve.running import eventually

PHOTO = jpeg(picture(3))


def routes(server):
    paths = server.request("GET", "openapi.json").json()["paths"]
    return [(method.upper(), path[1:], spec) for path in paths for method, spec in paths[path].items()]


def test_all_but_health_and_metrics_needs_the_token(server, albums):
    pages = ["", "docs", "openapi.json", "static/app.js", "swagger/swagger-ui.css", "nowhere"]
    calls = [(method, path.replace("{id}", "1").replace("{key}", "1")) for method, path, _ in routes(server)]
    for method, path in calls + [("GET", page) for page in pages]:
        for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer é"}):
            response = server.request(method, path, headers, token=False)
            assert response.status == (200 if path in ("healthz", "readyz", "metrics") else 401), path
            assert albums.name.encode() not in response.data


def test_the_link_opens_the_page_but_its_cookie_opens_no_data(server):
    page = server.request("GET", f"?token={server.token}", token=False)
    assert page.status == 200
    assert "default-src 'self'" in page.headers["Content-Security-Policy"]
    cookie = {"Cookie": page.headers["Set-Cookie"].partition(";")[0]}
    assert server.token not in cookie["Cookie"]
    assert server.request("GET", "static/app.js", cookie, token=False).status == 200
    assert server.request("GET", "api/status", cookie, token=False).status == 401
    assert server.request("GET", f"api/status?token={server.token}", token=False).status == 401


def test_a_token_that_the_user_chose_is_not_printed(server):
    assert server.token not in server.link + server.log()


def test_the_page_and_the_docs_load_only_from_the_server(server):
    for page in ("", "docs"):
        links = re.findall(r'(?:src|href)="([^"#]+)"', server.request("GET", page).data.decode())
        assert links
        for link in links:
            assert "//" not in link
            assert server.request("GET", link.lstrip("/")).status == 200


def test_a_picture_may_be_the_body_or_a_file_of_a_form(server, albums):
    as_curl_sends_it = {"Content-Type": "application/x-www-form-urlencoded"}
    body = server.request("POST", "api/search?k=2", as_curl_sends_it, body=PHOTO).json()
    form = server.request("POST", "api/search?k=2", fields={"image": ("a.jpg", PHOTO)}).json()
    assert body == form
    assert [len(body["hits"]), body["hits"][0]["path"]] == [2, str(albums / "home" / "3.jpg")]


def test_a_preview_is_upright_and_tells_the_full_size(server):
    buffer, exif = io.BytesIO(), Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(picture(1)).save(buffer, "TIFF", exif=exif)
    response = server.request("POST", "api/preview?side=64", body=buffer.getvalue())
    assert response.headers["Image-Size"] == "192,256"
    assert Image.open(io.BytesIO(response.data)).size == (48, 64)


@pytest.mark.slow
def test_a_thumbnail_follows_no_link_and_is_cached_only_by_content(changing, tmp_path):
    (inside, second), (secret,) = (
        write_pictures(tmp_path / "in", [7300, 7301]),
        write_pictures(tmp_path / "out", [7300]),
    )
    with Index(changing.folder) as index:
        index.sync(inside.parent)
        hit = index.search(inside)[0]
        route = f"api/images/{hit.id}/thumbnail"
        assert hit.hash == hashlib.sha256(inside.read_bytes()).hexdigest()
        assert changing.request("GET", route).headers["Cache-Control"] == "no-store"
        assert "max-age" in changing.request("GET", f"{route}?v={hit.hash}").headers["Cache-Control"]
        inside.unlink(), inside.symlink_to(secret)
        assert changing.request("GET", route).status == 404
        inside.parent.rename(tmp_path / "away"), inside.parent.symlink_to(secret.parent)
        assert changing.request("GET", route).status == 404
        assert changing.request("GET", f"api/images/{hit.id}/similar?region=0,0,99,99").status == 404
        changing.writer.dismiss_ids([hit.id, index.search(tmp_path / "away" / second.name)[0].id])
        index.remove(second.parent)


def test_only_the_write_token_dismisses_and_it_reads_too(server, changing):
    assert server.request("POST", "api/duplicates/dismiss?id=1&id=2").status == 403
    with pytest.raises(errors.ForbiddenError):
        changing.client.dismiss_ids([1, 2])
    assert changing.writer.status().images


@pytest.mark.parametrize(
    ("method", "path", "sent", "status"),
    [
        ("POST", "api/search", {"body": b"text"}, 422),
        ("POST", "api/search", {"body": PHOTO[:2000]}, 422),
        ("POST", "api/search?k=0", {"body": PHOTO}, 400),
        ("POST", "api/search?region=1,2,nan,4", {"body": PHOTO}, 400),
        ("POST", "api/search?verify=false&verified_only=true", {"body": PHOTO}, 400),
        ("POST", "api/search?path=3.jpg", {"body": PHOTO}, 400),
        ("POST", "api/search?folder=home", {"body": PHOTO}, 404),
        ("POST", "api/search", {"fields": {"image": "3.jpg"}}, 400),
        ("POST", "api/search", {"body": b"x", "headers": {"Content-Type": "multipart/form-data"}}, 400),
        ("POST", "api/search/batch", {"fields": [("image", ("a", b"x"))] * 65}, 400),
        ("GET", "api/search", {}, 405),
        ("GET", "api/search/colors", {}, 400),
        ("GET", f"api/images/{2**64}", {}, 400),
        ("GET", "api/images/3.jpg/thumbnail", {}, 400),
        ("GET", "api/nowhere", {}, 404),
    ],
)
def test_errors_are_json_with_the_right_status(server, method, path, sent, status):
    response = server.request(method, path, **sent)
    assert (response.status, set(response.json())) == (status, {"error", "message"})


@pytest.mark.parametrize(
    "rest",
    [b"Content-Length: 2000000\r\n\r\n", b"Transfer-Encoding: chunked\r\n\r\n200000\r\n" + bytes(1_100_000)],
    ids=["declared", "chunked"],
)
def test_a_large_upload_is_refused_before_it_ends(server, rest):
    with socket.create_connection(("127.0.0.1", urlsplit(server.url).port), 30) as connection:
        head = f"POST /api/search HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer {server.token}\r\n"
        connection.sendall(head.encode() + rest)
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_a_full_queue_answers_503_and_then_recovers(server):
    with ThreadPoolExecutor(10) as threads:
        with server.actors_paused():
            held = [threads.submit(server.client.search, PHOTO) for _ in range(2 + 8)]
            eventually(lambda: server.metric("cbir_queries_in_flight") == 10)
            refused = server.request("POST", "api/search", body=PHOTO)
        assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
        assert refused.json()["error"] == "OverloadedError"
        assert [call.result() for call in held] == [server.client.search(PHOTO)] * 10


def test_metrics_count_the_work_of_all_actors(server, local):
    names = ["cbir_query_seconds_count", "cbir_rows_searched_total", "cbir_clusters_searched_total"]
    before = [server.metric(name) for name in names]
    answers = server.request("POST", "api/search/batch", fields=[("image", ("a", PHOTO))] * 4).json()
    work = [sum(answer[part] for answer in answers) for part in ("rows_searched", "clusters_searched")]
    assert [server.metric(name) - old for name, old in zip(names, before, strict=True)] == [4, *work]
    assert min(work) > 0
    assert server.metric("cbir_index_images") == local.status().images
    server.request("GET", "made-up-path")
    assert b"made-up" not in server.request("GET", "metrics").data


ODD = ["", "0", "1", "2", "-1", "1.5", "1e400", "nan", str(2**63 - 1), str(2**63), "9" * 5000, "true", "lcf",
       "0,0,1,1", "0,0,1e308,1e308", "255,191,9,9", "0.5,0.5,1,190", "1,2,3", "red", "red:0", "#fff:1e9", ":",
       "\0", "é", "'\"", b"\xff\xfe"]  # fmt: skip


@pytest.mark.parametrize("rounds", [300, pytest.param(5000, marks=pytest.mark.slow)])
def test_odd_requests_get_a_valid_answer_or_a_named_error_and_harm_nothing(server, rounds):
    before = server.client.search(PHOTO), server.metric("cbir_actor_restarts_total"), server.log()
    rng = random.Random(rounds)
    files = []
    for kind in ("JPEG", "PNG", "GIF", "WEBP", "TIFF", "BMP"):
        for size in ((64, 48), (1, 1), (300, 2)):
            Image.fromarray(picture(1, *size)).save(buffer := io.BytesIO(), kind)
            files.append(buffer.getvalue())
    # Each audit or search for duplicates starts a process, so those get only their few cases below.
    calls = [
        call
        for call in routes(server)
        if call[1].startswith("api/") and not re.search("duplicates|audit", call[1])
    ]
    statuses, known = set(), [str(server.client.search(PHOTO)[0].id)]
    for _ in range(rounds):
        method, path, spec = rng.choice(calls)
        names = (
            [one["name"] for one in spec["parameters"] if one["in"] == "query"]
            if "parameters" in spec
            else []
        )
        chosen = rng.choices(names, k=rng.randrange(3)) if names else []
        query = "&".join(f"{name}={quote(rng.choice(ODD))}" for name in chosen)
        target = f"{re.sub('{id}|{key}', quote(rng.choice(ODD + known * 40)), path)}?{query}"
        data = bytearray(rng.choice(files))
        for _ in range(rng.choice([0, 0, 1, 5])):
            data[rng.randrange(min(len(data), 200))] = rng.randrange(256)
        data = bytes(data[: rng.choice([None, None, None, rng.randrange(len(data))])])
        broken_form = {"body": data, "headers": {"Content-Type": "multipart/form-data; boundary=x"}}
        sent = rng.choice([{"body": data}, {"fields": {"image": ("é\n", data)}}] * 3 + [broken_form])
        response = server.request(method, target, **sent if method == "POST" else {})
        assert response.status < 500, (target, server.log())
        statuses.add(response.status)
        if response.status != 200:
            problem = response.json()
            assert protocol.status_of(getattr(errors, problem["error"])()) == response.status, target
            assert problem["message"].endswith((".", "?")) and "\n" not in problem["message"], target
        elif response.headers["Content-Type"] == "image/jpeg":
            Image.open(io.BytesIO(response.data), formats=["JPEG"]).load()
        elif "search" in path or "similar" in path:
            answers = response.json() if "batch" in path else [response.json()]
            for hits in (answer["hits"] for answer in answers):
                assert len({hit["id"] for hit in hits}) == len(hits), target
                assert all(math.isfinite(hit["score"]) and os.path.isfile(hit["path"]) for hit in hits), (
                    target
                )
    assert statuses >= {200, 400, 404, 422}
    for query in ("level=all", "wait=nan", "offset=-1", f"limit={2**64}"):
        assert server.request("GET", f"api/duplicates?{query}").status == 400
    assert (server.client.search(PHOTO), server.metric("cbir_actor_restarts_total"), server.log()) == before
