"""Plan files: what people write, read into the form that is signed, and written back."""

from .document import PlanSource, PlanText
from .grant import load_grant
from .load import RootPlan, load_child, load_root, load_task
from .render import render
from .tests import PlanTest

__all__ = [
    "PlanSource",
    "PlanTest",
    "PlanText",
    "RootPlan",
    "load_child",
    "load_grant",
    "load_root",
    "load_task",
    "render",
]
