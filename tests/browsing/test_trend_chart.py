"""Monitor's chart of the pass rate."""

from datetime import datetime

import pytest

from alignment.monitoring.trend import Trend, TrendPoint
from alignment.stats.estimate import Estimate, rate
from alignment.ui.charts.trend import rate_chart


@pytest.mark.parametrize(("low", "high", "lines"), [(0.3, 0.7, 2), (0.0, 1.0, 1)])
def test_a_corrected_rate_that_could_be_anything_is_not_drawn(low, high, lines):
    point = TrendPoint(datetime(2026, 1, 1), 1, rate([True, False]), Estimate(0.5, low, high), 0)
    assert len(rate_chart(Trend([point])).data) == lines
