"""A running `cbir serve`, with the calls and results of `Index`. It loads none of the engines."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

from cbir_dist.client import protocol
from cbir_dist.client.items import ItemCalls
from cbir_dist.client.uploads import (
    Upload,
    folder_uploads,
    in_batches,
    log_skipped,
    naming,
    numbered,
    to_upload,
)
from cbir_dist.conditions import Where, check_where
from cbir_dist.errors import ImageError, StorageError, TooLargeError, UsageError
from cbir_dist.items import is_upload
from cbir_dist.layout import Layout, is_listening
from cbir_dist.queries import MAX_K, Indexed, Level, Options, Palette, Query, SearchCalls, Words
from cbir_dist.results import Answer, DuplicateGroup, Entry, Finding, Hit, Status, TreePage

_BATCH = 16
_POLL_SECONDS = 10


def connect(url: str, token: str | None = None, timeout: float | None = 60, retries: int = 2) -> Client:
    """A client of the server at `url`. Nothing is sent before the first call.

    `token` may be left out if `url` is the link that `cbir serve` printed. `timeout` is the seconds to
    wait for each answer, and `retries` how often to ask again when the server is busy.
    """
    if timeout is not None and not 0 < timeout < 1e9:
        raise UsageError(f"The timeout must be a number of seconds above 0, or None, not {timeout!r}.")
    return Client(url, token, timeout, retries)


def local_server(layout: Layout) -> Client | None:
    """A client of the server of this index, if one runs on this machine.

    It talks over a Unix socket that only the index's owner can reach, so no token or port is involved.
    """
    try:
        if (layout.root if layout.shared else layout.catalog).exists() and is_listening(
            path := layout.socket_path(protocol.SOCKET_NAME)
        ):
            return Client(path, None, timeout=90, retries=0)
    except OSError, StorageError:
        pass  # opening the index will report it
    return None


class Client(ItemCalls, SearchCalls):
    """Made by `connect`. Threads may share one."""

    def __init__(self, address: str | Path, token: str | None, timeout: float | None, retries: int) -> None:
        from cbir_dist.client.transport import Transport  # `local_server` mostly ends without needing it

        self._transport = Transport(address, token, timeout, retries)
        self._get = self._transport.load
        self._poll = min(_POLL_SECONDS, (timeout or _POLL_SECONDS) / 2)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()

    def answer(self, queries: Sequence[Query], options: Options) -> list[Answer]:
        params = options.as_parameters()
        answers: list[Answer] = []
        for picture, run in groupby(queries, lambda query: not isinstance(query, Indexed | Palette | Words)):
            if picture:
                for batch in in_batches(map(to_upload, run), _BATCH):  # type: ignore[arg-type]
                    answers += self._answer_pictures(batch, options)
                continue
            for query in run:
                if isinstance(query, Indexed):
                    answers.append(
                        self._get(Answer, f"{_image(query.id)}/similar", {**params, "at": query.at})
                    )
                elif isinstance(query, Words):
                    answers.append(self._answer_words(query, params))
                elif isinstance(query, Palette):
                    answers.append(self._get(Answer, "search/colors", {**params, "color": query.colors}))
        return answers

    def status(self) -> Status:
        return self._get(Status, "status")

    def entry(self, id: int, at: float | None = None) -> Entry:
        return self._get(Entry, _image(id), {"at": at})

    def thumbnail(self, id: int, side: int = 320, at: float | None = None) -> bytes:
        """An indexed picture as a JPEG. `at` is a time or a page, as `Hit.at`."""
        return self._transport.request(f"{_image(id)}/thumbnail", {"side": side, "at": at}).data

    def browse(
        self, node: int | None = None, offset: int = 0, limit: int = 60, where: Where = None
    ) -> TreePage:
        """A node of the cluster tree: by default, its root."""
        params = {"node": node, "offset": offset, "limit": limit, "where": check_where(where)}
        return self._get(TreePage, "tree", params)

    def duplicates(
        self,
        level: Level = "photo",
        against: str | os.PathLike[str] | Iterable[Upload] | None = None,
        where: Where = None,
    ) -> list[DuplicateGroup]:
        """The groups of copies, however long the server takes to find them.

        `against` is a folder of this machine, or names with bytes: which of these does the index have?
        """
        params: dict[str, Any] = {"level": level, "where": check_where(where)}
        if against is not None:
            uploads = folder_uploads(against) if isinstance(against, str | os.PathLike) else against
            batches = in_batches(uploads, protocol.MAX_AGAINST)
            found = [
                pair for batch in batches for pair in self._copies_of(batch, {**params, "skipped": True})
            ]
            return [group for _, group in sorted(found, key=lambda pair: pair[0])]
        params["wait"] = self._poll
        while not (page := self._get(protocol.DuplicatesPage, "duplicates", params)).done:
            params["refresh"] = False
        return list(page.groups)

    def audit(self, *folders: str | os.PathLike[str], label: str | None = None) -> list[Finding]:
        """As `Index.audit`, for folders that the server has indexed, by their whole paths there."""
        params = {"folder": [os.fspath(folder) for folder in folders], "label": label, "wait": self._poll}
        while not (page := self._get(protocol.AuditPage, "audit", params)).done:
            params["refresh"] = False
        return list(page.findings)

    def dismiss_ids(self, ids: Iterable[int]) -> None:
        """Mark indexed files as not copies of each other. The client's token must be the write token."""
        self._transport.request("duplicates/dismiss", {"id": list(ids)}, b"")

    def _answer_words(self, words: Words, params: dict[str, Any]) -> Answer:
        params, image = {**params, "text": words.text}, words.image
        if image is None or isinstance(image, Indexed):
            return self._get(Answer, "search/text", params | (vars(image) if image else {}))
        name, data = to_upload(image)
        with naming(name):
            return self._get(Answer, "search/text", params, data)

    def _answer_pictures(self, batch: list[Upload], options: Options) -> list[Answer]:
        """The server never sees a query's path, so the query's own file is put first, or left out, here."""
        paths = [path for path, _ in batch]
        if options.exclude_self and any(paths) and not all(paths):
            return [answer for upload in batch for answer in self._answer_pictures([upload], options)]
        here = options.exclude_self and all(paths)
        asked = replace(options, k=min(options.k + 1, MAX_K), exclude_self=False) if here else options
        params, answers = asked.as_parameters(), []
        for upload, answer in zip(batch, self._search(batch, params), strict=True):
            hits = self._own_first(upload, answer.hits, params)
            if here:
                hits = [h for h in hits if h.path != upload[0] and not (h.identical and is_upload(h.path))]
            answers.append(replace(answer, hits=tuple(hits[: options.k])))
        return answers

    def _search(self, batch: list[Upload], params: dict[str, Any]) -> list[Answer]:
        if len(batch) > 1:
            # One by one, a batch that was too large goes through, and a bad picture gets its name.
            with suppress(ImageError):
                return self._get(list[Answer], "search/batch", params, numbered(batch))
        answers = []
        for name, data in batch:
            with naming(name):
                answers.append(self._get(Answer, "search", params, data))
        return answers

    def _own_first(self, upload: Upload, hits: Sequence[Hit], params: dict[str, Any]) -> list[Hit]:
        """Put the query's own file before its copies, asking for more hits while those fill the answer."""
        (path, data), k = upload, params["k"]
        while path and len(hits) == k < MAX_K and all(hit.identical and hit.path != path for hit in hits):
            k = min(16 * k, MAX_K)
            hits = self._get(Answer, "search", {**params, "k": k}, data).hits
        return sorted(hits, key=lambda hit: not (hit.identical and hit.path == path))

    def _copies_of(self, batch: list[Upload], params: dict[str, Any]) -> Iterator[tuple[str, DuplicateGroup]]:
        try:
            found = self._get(protocol.Comparison, "duplicates", params, numbered(batch))
        except TooLargeError as error:
            if len(batch) == 1:
                return log_skipped(batch[0][0], str(error))
            yield from self._copies_of(batch[: len(batch) // 2], params)
            yield from self._copies_of(batch[len(batch) // 2 :], params)
            return
        for file in found.skipped:
            log_skipped(batch[int(file.path)][0], file.reason)
        for group in found.groups:
            (name,) = (batch[int(copy.path)][0] for copy in group.members if copy.id is None)
            members = tuple(replace(copy, path=name) if copy.id is None else copy for copy in group.members)
            # A file of the index is not its own duplicate: deleting it would lose the photo.
            if all(copy.id is None or copy.path != name for copy in members):
                yield name, replace(group, members=members)


def _image(id: int) -> str:
    return f"images/{quote(str(id), safe='')}"
