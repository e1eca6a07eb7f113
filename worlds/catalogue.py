"""The worlds that need no plug-in."""

from discover.worlds.cavity import bath, cavity
from discover.worlds.charts import changed_rig, stop, triangle
from discover.worlds.discrete import interferometer, sequence
from discover.worlds.fluid import fluid
from discover.worlds.grid import grid
from discover.worlds.oscillator import orbit, oscillator
from discover.worlds.populations import population, swarm
from discover.worlds.scales import ising, running_spring
from discover.worlds.telescope import controls, telescope

BUILT_IN = (
    oscillator, orbit, cavity, fluid, grid, bath, stop, changed_rig, triangle, population, swarm,
    ising, running_spring, telescope, controls, sequence, interferometer,
)  # fmt: skip
