"""Moved to `optimizers.interface`."""

from alignment.optimizers.interface import Asked as Asked
from alignment.optimizers.interface import Guideline as Guideline
from alignment.optimizers.interface import Lesson as Lesson
from alignment.optimizers.interface import TeachExample as TeachExample
