"""Numbers are written out for people."""

import math

import pytest

from seatrial.common.formatting import format_duration, format_number, format_p_value
from seatrial.evaluators.release.figures import figure


@pytest.mark.parametrize(
    ("value", "digits", "written"),
    [
        (6.21e-05, 4, "0.0000621"),
        (-1.23456e-07, 3, "-0.000000123"),
        (1234.5678, 3, "1235"),
        (999.7, 3, "1000"),
        (1234567, 6, "1234567"),
        (0.1 + 0.2, 6, "0.3"),
        (100.0, 6, "100"),
        (0, 3, "0"),
        (math.inf, 3, "inf"),
        (1e300, 3, "1e+300"),
    ],
)
def test_a_number_has_no_exponent_unless_it_is_beyond_reading(value, digits, written):
    assert format_number(value, digits) == written


def test_signs_and_commas_are_given_on_request():
    assert [format_number(each, 3, sign=True, commas=True) for each in (2e-05, -999.7)] == ["+0.00002", "-1,000"]


def test_costs_times_and_p_values_are_written_out():
    assert (figure("cost", 6.21e-05), figure("cost", 12345.6)) == ("0.0000621", "12,346")
    assert (figure("latency_p95", 1234.0), format_duration(5e-05)) == ("1234 s", "0.00005s")
    assert (format_p_value(3e-40), format_p_value(0.03125)) == ("under 0.0001", "0.03125")
