"""The parts of an evaluation's results: how each run stands, its flat row, and a sweep's grid."""
