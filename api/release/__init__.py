"""Gate profiles and the calibration of a model judge."""
