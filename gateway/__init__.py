"""The one path to an effect. It knows no expectation."""
