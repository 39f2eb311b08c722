import runpy

import pytest

from tests.support.paths import ROOT


@pytest.mark.slow
def test_the_surface_is_what_its_listing_says():
    surface = runpy.run_path(str(ROOT / "scripts" / "public_surface.py"))
    promised = set(surface["LISTING"].read_text(encoding="utf-8").splitlines())
    actual = set(surface["listing"]().splitlines())
    assert sorted(promised - actual) == [], "programs rely on these, so keep them working"
    assert sorted(actual - promised) == [], "if these are meant as promises, run `make docs`"
