"""Measure how many injected errors `check` finds: `python scripts/recall.py DIRECTORY [--count N] [--seed S]`.

One sign, factor or index is mutated on the right side of confirmed displayed relations, in a copy of the directory.
"""

import argparse
import os
import random
import re
import shutil
import tempfile
from collections import Counter
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import symbayes as sb

CONFIRMED_STATUSES = ("proved", "tested")
MIN_LINE_DISTANCE = 60
"""Mutations that are at most this many lines apart go into separate runs, so that one cannot mask another."""
OPERAND_TERMINATOR_PATTERN = re.compile(r"\\(?:label|tag|text|quad|qquad|end|nonumber|\\|\])|&&|\$|%")
MUTATION_RULES = {
    "sign": (r"[+-]", {"+": "-", "-": "+"}.get),
    "factor": (r"(?<![\w^_.])(?<![_^]\{)(?<!=)\d(?![\d.])", lambda digit: str(int(digit) + 1)),
    "index": (r"(?:(?<=[^m]_)|(?<=[^m]_\{))[ijkn](?![=\w]|\s*[=\\])", {"i": "j", "j": "i", "k": "j", "n": "m"}.get),
}


class Mutation(NamedTuple):
    path: Path
    line: int
    sign_column: int
    """The column of the relation sign."""
    column: int
    kind: str
    text: str


def iter_mutations(report, rng):
    """Yield one mutation for each confirmed relation of `report` that has a mutable token on the line of its sign."""
    for relation, next_relation in pairwise([*report, None]):
        if relation.display and relation.status in CONFIRMED_STATUSES and not relation.path.endswith(".ipynb"):
            start = relation.underline[1] - 1
            shares_line = next_relation and (next_relation.path, next_relation.line) == (relation.path, relation.line)
            operand = OPERAND_TERMINATOR_PATTERN.split(
                relation.text[start : next_relation.column - 1 if shares_line else None]
            )[0]
            matches = {kind: list(re.finditer(pattern, operand)) for kind, (pattern, _) in MUTATION_RULES.items()}
            if kinds := [kind for kind in matches if matches[kind]]:
                match = rng.choice(matches[kind := rng.choice(kinds)])
                column, text = start + match.start(), MUTATION_RULES[kind][1](match[0])
                if len(text) == 1:
                    yield Mutation(Path(relation.path), relation.line, relation.column, column, kind, text)


def group_mutations(mutations):
    runs = []
    for mutation in mutations:
        compatibility_flags = (
            all(
                other_mutation.path != mutation.path or abs(other_mutation.line - mutation.line) > MIN_LINE_DISTANCE
                for other_mutation in run
            )
            for run in runs
        )
        if (
            run := next(
                (run for run, is_compatible in zip(runs, compatibility_flags, strict=True) if is_compatible), None
            )
        ) is None:
            runs.append(run := [])
        run.append(mutation)
    return runs


def iter_outcomes(run, check):
    """Yield the status of each mutated relation. An error in the next relation counts, since it shares the operand."""
    original_contents = {mutation.path: mutation.path.read_bytes() for mutation in run}
    for mutation in run:
        lines = mutation.path.read_text("utf-8").split("\n")
        line = lines[mutation.line - 1]
        lines[mutation.line - 1] = line[: mutation.column] + mutation.text + line[mutation.column + 1 :]
        mutation.path.write_text("\n".join(lines), "utf-8")
    report = check(sorted(original_contents))
    for path, data in original_contents.items():
        path.write_bytes(data)
    for mutation in run:
        file_relations = (relation for relation in report if relation.path == str(mutation.path) and relation.display)
        mutated_relation, *next_relations = [
            relation
            for relation in file_relations
            if (relation.line, relation.column) >= (mutation.line, mutation.sign_column)
        ][:2]
        is_next_flagged = any(
            relation.status == "refuted" and relation.line <= mutation.line + 3 for relation in next_relations
        )
        yield mutation, "refuted" if is_next_flagged else str(mutated_relation.status), mutated_relation


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng, status_counts = random.Random(options.seed), Counter()

    def check_paths(paths):
        return sb.check(paths, jobs=os.cpu_count())

    with tempfile.TemporaryDirectory() as temporary_directory:
        candidates = list(
            iter_mutations(check_paths(shutil.copytree(options.directory, Path(temporary_directory, "pages"))), rng)
        )
        for run in group_mutations(rng.sample(candidates, min(options.count, len(candidates)))):
            for mutation, status, relation in iter_outcomes(run, check_paths):
                status_counts[status] += 1
                if status != "refuted":
                    print(status, mutation.kind, f"{mutation.path.name}:{mutation.line}", relation.latex, sep="\t")
    print(f"flagged {status_counts['refuted']}/{status_counts.total()}:", dict(status_counts.most_common()))


if __name__ == "__main__":
    main()
