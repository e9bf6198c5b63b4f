"""Plan files: what people write, read into the form that is signed, and written back."""

from ._document import PlanSource
from ._grant import load_grant
from ._load import RootPlan, load_child, load_root
from ._render import render, render_yaml
from ._tests import PlanTest

__all__ = ["PlanSource", "PlanTest", "RootPlan", "load_child", "load_grant", "load_root", "render", "render_yaml"]
