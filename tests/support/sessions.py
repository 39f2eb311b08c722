"""Short ways to read what a session recorded."""


def events(run, *kinds):
    return list(run.trace().select(*kinds))


def skip_reasons(run):
    return [event.data["reason"] for event in events(run, "fault.skipped")]
