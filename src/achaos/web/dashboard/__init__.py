"""`achaos ui`. It only reads stores and sends commands, so no proxy knows of it or waits for it.

    library    the runs that it knows, each by an id
    feed       a run's events in brief, which the page folds into one row for each call
    call       one call in full, with each original beside what was delivered
    marking    where two texts differ
    app        the routes

Traffic reaches the page in two ways only: as JSON that is set as text, and through templates that escape it.
"""
