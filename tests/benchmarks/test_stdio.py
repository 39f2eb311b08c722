import pytest

from benchmarks.measuring import MEGABYTE, OURS
from benchmarks.suites.stdio import Session, store_mostly_locked


@pytest.mark.slow
def test_no_event_is_lost_while_another_process_holds_the_store(tmp_path):
    session = Session(tmp_path)

    with session.client(OURS) as client, store_mostly_locked(session.run):
        client.pipelined(12_000)  # more than the recorder's backlog holds
        client.large_result(2 * MEGABYTE, patience=60)

    session.check_recorded(12_001)
    with pytest.raises(AssertionError):
        session.check_recorded(12_002)
