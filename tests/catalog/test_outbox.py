"""Each reader of the outbox sees every change once."""

from contextlib import closing

from cbir_dist.catalog import outbox
from cbir_dist.catalog.engines import open_catalog
from cbir_dist.catalog.outbox import Outbox
from cbir_dist.layout import Layout


def test_a_change_stays_until_every_reader_has_passed_it(index_folder, monkeypatch):
    monkeypatch.setattr(outbox, "READERS", ("quick", "slow"))
    with closing(open_catalog(Layout(index_folder), write=True)) as catalog:
        quick, slow = Outbox(catalog, "quick"), Outbox(catalog, "slow")
        catalog.run("DELETE FROM files WHERE picture = 1")
        end = quick.end()
        catalog.run("DELETE FROM files WHERE picture = 2")  # while the quick one works
        quick.advance(end)
        assert (quick.pictures(quick.cursor()), slow.pictures(slow.cursor())) == ([2], [1, 2])
        slow.advance(slow.end())
        assert (quick.behind(), slow.behind(), quick.pictures(0)) == (True, False, [2])
        quick.advance(quick.end())
        assert (quick.behind(), quick.pictures(0)) == (False, [])
