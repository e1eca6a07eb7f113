"""`discover mcp`: the commands as tools for agents, confined to one folder."""

from discover.agents.tools import server

__all__ = ["server"]
