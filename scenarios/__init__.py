"""What users write: worlds, scenarios and fault schedules, with the bundled ones."""
