"""Moved to `aligning.learning_curve`."""

from alignment.aligning.learning_curve import Curve as Curve
from alignment.aligning.learning_curve import CurvePoint as CurvePoint
from alignment.aligning.learning_curve import last_curve as last_curve
from alignment.aligning.learning_curve import learning_curve as learning_curve
