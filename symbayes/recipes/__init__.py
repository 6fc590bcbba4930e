"""Parsed commands, shared by the command line, `embed` and the site plug-ins."""

from symbayes.recipes.arguments import (
    CommandParser,
    add_commands,
    add_render_options,
    build_recipe,
    get_render_options,
    parse_recipe,
)
from symbayes.recipes.recipe import Recipe

__all__ = [
    "CommandParser",
    "Recipe",
    "add_commands",
    "add_render_options",
    "build_recipe",
    "get_render_options",
    "parse_recipe",
]
