"""What drives: agents, their programs, vehicle dynamics and fleets."""

from .agent import Action, Agent, doctrine_agent, load_agent
from .cxbr.hierarchy import add_context
from .programs.registry import primitive, sensor

__all__ = ["Action", "Agent", "add_context", "doctrine_agent", "load_agent", "primitive", "sensor"]
