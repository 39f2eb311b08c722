"""The vocabulary: events, effects, content, seeding and redaction. No I/O."""
