"""Break a formula into lines at its outermost operators, and inside delimiters or fractions only if necessary."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from symbayes.rendering.boxes import Box, join_tex, measure_math, parse_boxes, sum_widths

_ROW_COST, _DEPTH_COST, _OVERFLOW_COST = 10.0, 12.0, 100.0
_MAX_UNBROKEN_EMS = 6.0
"""A box of at most this width is never broken, even if the line overflows."""
_CONTINUATION_PREFIX, _PRODUCT_PREFIX = (r"\quad {}", 1.0), (r"\quad {}\times ", 2.2)
"""The TeX at the start of a continuation line, and its width."""


class _Breakpoint(NamedTuple):
    """A possible line break, with its cost and the `prefix` of the next line."""

    cost: float
    prefix: str
    width: float


class _Fragment(NamedTuple):
    break_before: _Breakpoint | None
    tex: str
    width: float


def break_formula(tex: str, max_width: float) -> list[str]:
    """Break `tex` into lines of at most `max_width` ems, where possible."""
    row = parse_boxes(tex)
    if sum_widths(row) <= max_width:
        return [tex]
    fragments = list(_iter_fragments(row, max_width - 2, 0))
    # optimum_by_prefix[n] is the minimum cost of the first n fragments, and the index at which their last line starts.
    optimum_by_prefix: dict[int, tuple[float, int]] = {0: (0.0, 0)}
    starts = [0]
    for end in [index for index, fragment in enumerate(fragments) if index and fragment.break_before] + [
        len(fragments)
    ]:
        candidates: list[tuple[float, int]] = []
        for start in reversed(starts):
            break_before = fragments[start].break_before if start else None
            line_width = sum(fragment.width for fragment in fragments[start:end]) + (
                break_before.width if break_before else 0
            )
            if line_width > max_width and candidates:
                break
            fit_cost = (
                _OVERFLOW_COST * (line_width - max_width)
                if line_width > max_width
                else 4 * (1 - line_width / max_width) ** 2
            )
            candidates.append(
                (optimum_by_prefix[start][0] + fit_cost + (_ROW_COST + break_before.cost if break_before else 0), start)
            )
        optimum_by_prefix[end] = min(candidates)
        starts.append(end)
    rows, end = [], len(fragments)
    while end:
        start = optimum_by_prefix[end][1]
        break_before = fragments[start].break_before if start else None
        row_tex = "".join(fragment.tex for fragment in fragments[start:end])
        rows.append((break_before.prefix if break_before else "") + row_tex.removeprefix(r"\quad").strip())
        end = start
    return rows[::-1]


def _find_breakpoint(previous_box: Box, box: Box) -> _Breakpoint | None:
    """Return the breakpoint between `previous_box` and `box`, or `None` if they must stay on one line."""
    if previous_box.kind in ("sign", "relation"):
        return None
    if box.kind == "relation":
        return None if box.tex.strip() in (r"\mid", r"\parallel") else _Breakpoint(0, *_CONTINUATION_PREFIX)
    if previous_box.kind == "comma" and box.kind != "space":
        return _Breakpoint(2, r"\quad ", 1.0)
    if box.tex.startswith(r"\quad"):  # Before another statement, or a condition.
        return (
            _Breakpoint(-_ROW_COST, "", 0.0)
            if previous_box.kind == "comma"
            else _Breakpoint(-_ROW_COST, r"\quad ", 1.0)
        )
    if previous_box.kind in ("operator", "space", "phrase") or box.kind in ("comma", "space", "phrase"):
        return None
    if box.kind == "sign":
        return _Breakpoint(3 if box.tex.strip() in ("+", "-", r"\pm", r"\mp") else 8, *_CONTINUATION_PREFIX)
    # The printer puts a space between factors, and none before a function's arguments.
    if not previous_box.tex.endswith(" ") or _is_derivative(previous_box):
        return None
    is_coefficient = previous_box.width < 1.5
    return _Breakpoint(24 if is_coefficient else 10, *_PRODUCT_PREFIX)


def _is_derivative(box: Box) -> bool:
    return box.kind == "fraction" and join_tex(box.parts[1]).startswith((r"\partial", "d", r"\mathrm{d}"))


def _iter_fragments(row: tuple[Box, ...], max_width: float, depth: int, color: str = "") -> Iterator[_Fragment]:
    """Split `row` at its breakpoints. In an unbreakable run wider than `max_width`, the widest box is split too."""
    runs: list[tuple[_Breakpoint | None, list[Box]]] = []
    is_in_condition = False
    for index, box in enumerate(row):
        is_in_condition |= box.kind == "phrase"
        break_before = (
            _find_breakpoint(row[index - 1], box)
            if index and not (is_in_condition and box.kind == "relation")
            else None
        )
        if break_before or not runs:
            runs.append((break_before and break_before._replace(cost=break_before.cost + depth * _DEPTH_COST), []))
        runs[-1][1].append(box)
    for break_before, run in runs:
        width = sum_widths(tuple(run))
        widest_box = max(run, key=lambda box: box.width)
        if width <= max_width or widest_box.width <= _MAX_UNBROKEN_EMS:
            yield _Fragment(break_before, _apply_color(run, color), width)
            continue
        yield _Fragment(break_before, "", 0)
        for box in run:
            if box is widest_box:
                yield from _split_box(box, max(max_width - width + box.width, max_width / 2), depth, color)
            else:
                yield _Fragment(None, box.tex, box.width)


def _split_box(box: Box, max_width: float, depth: int, color: str) -> Iterator[_Fragment]:
    if box.kind == "fence" and r"\middle" not in (part.tex.strip() for part in box.parts[0]):
        # \left and \right cannot span rows, so they take a fixed size.
        size = r"\bigg" if box.is_tall else r"\big"
        margin = (box.width - sum_widths(box.parts[0])) / 2
        yield _Fragment(None, box.opening.replace(r"\left", size + "l") + " " * box.opening[-1].isalpha(), margin)
        yield from _iter_fragments(box.parts[0], max_width - margin, depth + 1, color)
        yield _Fragment(None, box.closing.replace(r"\right", size + "r"), margin)
    elif box.kind == "colour" and not box.closing.strip():
        yield from _iter_fragments(box.parts[0], max_width, depth, box.opening)
        yield _Fragment(None, box.closing, 0)
    elif box.kind == "fraction":
        tex = (
            box.opening
            + "".join(f"{{{stack_lines(break_formula(join_tex(part), max_width + 0.7))}}}" for part in box.parts)
            + box.closing
        )
        yield _Fragment(None, _apply_color([replace(box, tex=tex)], color), measure_math(tex))
    else:
        yield _Fragment(None, _apply_color([box], color), box.width)


def stack_lines(rows: list[str]) -> str:
    """Combine `rows` into one formula, stacked vertically."""
    return rows[0] if len(rows) == 1 else r"\begin{aligned}& " + r" \\ & ".join(rows) + r"\end{aligned}"


def _apply_color(run: list[Box], color: str) -> str:
    """Return the TeX of `run` with `color` applied after its leading sign. A color group cannot span lines."""
    sign = run[0].tex if run[0].kind in ("sign", "relation") else ""
    body_tex = join_tex(tuple(run))[len(sign) :]
    return sign + (
        rf"{{\color{{{color}}}{{{body_tex.strip()}}}}}" + body_tex[len(body_tex.rstrip()) :] if color else body_tex
    )
