"""Pictures of domains, plans, tiles and schedules, and what notebooks show."""

from idxverify.pictures.banks import draw_banks
from idxverify.pictures.canvas import Picture
from idxverify.pictures.display import draw
from idxverify.pictures.visits import draw_visits

__all__ = ["Picture", "draw", "draw_banks", "draw_visits"]
