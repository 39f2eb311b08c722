"""One module per suite, each with `measure(scale) -> Iterator[Row]`."""
