import numpy as np
import pytest

from cbir_dist import Index
from cbir_dist.search import ranking
from tests.pictures import jpeg, picture


@pytest.mark.slow
def test_many_near_copies_cost_no_more_checks_and_hide_no_other_picture(index_folder, monkeypatch):
    checked, examine = [], ranking.examine
    monkeypatch.setattr(ranking, "examine", lambda *args: checked.append(1) or examine(*args))
    with Index(index_folder, maintain=False) as index:
        index.add_many((jpeg(picture(7000)[n % 9 :, n // 9 :]), f"copy {n}") for n in range(80))
        index.add(jpeg(picture(8000), 20), "other")
        assert all(hit.verified for hit in index.search(picture(7000)))
        assert len(checked) < 30
        assert sum(hit.verified for hit in index.search(picture(7000), 80)) == 80
        hits = index.search(np.hstack([picture(7000), picture(8000)]), 3)
        assert "other" in [hit.key for hit in hits[:2]]
        assert sorted(hits, key=lambda hit: -hit.score) == hits
