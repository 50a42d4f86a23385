"""What happened: events, verdicts, the store and redaction."""
