"""Find the templates and scripts that a site loads on a page."""

import os
import re
from pathlib import Path

from symbayes.linter.extraction.front_matter import get_layout_name
from symbayes.linter.extraction.includes import SCRIPT_SUFFIXES, remove_template_comments
from symbayes.linter.extraction.source import read_optional_text

MAX_THEME_FILE_BYTES = 200_000
MAX_THEME_DEPTH = 5
_TEMPLATE_SUFFIXES = (".html", ".htm", ".liquid", ".hbs", ".njk", ".ejs", ".jinja", ".j2")
_TEMPLATE_DIRECTORIES = frozenset(("_layouts", "layouts", "templates", "_templates", "theme", "overrides"))
_PARTIAL_DIRECTORIES = frozenset(("_includes", "includes", "partials", "_partials"))
_SKIPPED_DIRECTORIES = frozenset(("node_modules", "exampleSite", "dist", "cache", "vendor", ".git"))


def find_theme_files(
    root: Path, directories: list[str], configurations: list[str], layout: str, *, is_explicit: bool
) -> list[Path]:
    """Return the files in the theme `directories` of `root` that a page with `layout` loads, by increasing precedence.

    A partial or script is loaded if a loaded template names it. If those templates are not in the repository, as with a
    remote theme, the file is assumed to be loaded, unless `is_explicit`, in which case `configurations` would name the
    file.
    """
    files = [file for directory in directories for file in _list_theme_files(root / directory)]
    settings = "\n".join(read_optional_text(root / name) for name in configurations)
    layouts = [file for file in files if _is_layout(file.relative_to(root))]
    jekyll_layouts = {file.stem: file for file in layouts if "_layouts" in file.relative_to(root).parts}
    entry_points = [jekyll_layouts[layout]] if layout in jekyll_layouts else layouts
    loaded_files = _find_reachable_files(entry_points, [file for file in files if file not in layouts], jekyll_layouts)
    has_remote_theme = re.search(r"(?m)^\s*(?:(?:remote_)?theme\s*[:=]|\[*module\b)", settings)
    if is_explicit or (layouts and not has_remote_theme):
        # Sphinx and MkDocs templates, and the partials that override those of a built-in theme, are loaded by file
        # name.
        overrides = [file for file in files if is_explicit and file.relative_to(root).parts[0] in _TEMPLATE_DIRECTORIES]
        assumed_files = [file for file in files if file in overrides or _is_configuration(file.relative_to(root))]
    else:
        assumed_files = [file for file in files if file not in layouts]
    return [*(file for file in assumed_files if file not in loaded_files), *loaded_files]


def _list_theme_files(directory: Path) -> list[Path]:
    files = []
    for parent, subdirectories, names in os.walk(directory):
        is_too_deep = len(Path(parent).relative_to(directory).parts) >= MAX_THEME_DEPTH
        subdirectories[:] = [] if is_too_deep else sorted(set(subdirectories) - _SKIPPED_DIRECTORIES)
        for name in sorted(names):
            path = Path(parent, name)
            relative_path = path.relative_to(directory.parent)
            is_template = name.endswith(_TEMPLATE_SUFFIXES) and not (
                _TEMPLATE_DIRECTORIES | _PARTIAL_DIRECTORIES
            ).isdisjoint(relative_path.parts)
            is_fragment = name.endswith((".tex", ".md")) and not _PARTIAL_DIRECTORIES.isdisjoint(relative_path.parts)
            is_script = name.endswith(SCRIPT_SUFFIXES) and ".min." not in name and directory.name != "config"
            is_relevant = is_template or is_fragment or is_script or _is_configuration(relative_path)
            if is_relevant and os.path.isfile(path) and path.stat().st_size <= MAX_THEME_FILE_BYTES:
                files.append(path)
    return files


def _is_layout(relative_path: Path) -> bool:
    parts = relative_path.parts
    is_template = relative_path.suffix in _TEMPLATE_SUFFIXES and not _TEMPLATE_DIRECTORIES.isdisjoint(parts)
    return is_template and _PARTIAL_DIRECTORIES.isdisjoint(parts)


def _is_configuration(relative_path: Path) -> bool:
    """Return whether `relative_path` is a configuration file of Hugo, VitePress or VuePress."""
    if relative_path.parts[:2] == ("config", "_default"):
        return relative_path.suffix in (".toml", ".yaml", ".yml", ".json")
    return relative_path.parts[0] in (".vitepress", ".vuepress") and relative_path.stem == "config"


def _find_reachable_files(entry_points: list[Path], files: list[Path], layouts: dict[str, Path]) -> list[Path]:
    """Return `entry_points`, their parent `layouts`, and the `files` that any of these names outside comments."""
    reached_files = dict.fromkeys(entry_points)
    pending_files = list(entry_points)
    while pending_files:
        text = re.sub(r"(?s)<!--.*?(?:-->|\Z)", "", remove_template_comments(read_optional_text(pending_files.pop())))
        names = set(re.findall(r"[\w.-]+", text))
        # Hugo and Liquid allow the name of a partial without its suffix.
        stems = set(re.findall(r"""\b(?:partial\w*|include|render)\s+["'](?:[\w-]+/)*([\w-]+)["']""", text))
        parent = layouts.get(get_layout_name(text))
        for file in (*(file for file in files if file.name in names or file.stem in stems), *filter(None, [parent])):
            if file not in reached_files:
                reached_files[file] = None
                pending_files.append(file)
    return list(reached_files)
