from achaos.lab import untested
from achaos.lab.explore import oracle
from achaos.lab.running import taping
from achaos.probes.base import catalog


def test_the_lab_singles_out_only_probes_that_exist():
    """A probe needs no row in these tables, but a misspelt row would change verdicts in silence."""
    assert {*untested._TESTED_BY, *oracle._DEMAND_SUCCESS, *taping._SETTLED_EARLY} <= set(catalog())
