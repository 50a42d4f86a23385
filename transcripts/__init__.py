"""Read other people's transcripts, and make of each the same record that a run makes."""
