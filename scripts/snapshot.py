"""Record the public outputs for the test data, so that a refactoring can be reviewed as a diff.

Usage: python scripts/snapshot.py OUTPUT_DIRECTORY [--only SECTION ...] [--documents PATH ...]
Run it before and after a change, and compare the two directories with `diff -r`.
"""

import argparse
import inspect
import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import symbayes as sb

TESTS_DIRECTORY = Path(sb.__file__).parent.parent / "tests"
DETAIL_LEVELS = ("brief", "normal", "full")

type SnapshotCases = Iterator[tuple[str, Callable[[], str]]]


def load_records(file_name: str) -> list[dict]:
    [path] = TESTS_DIRECTORY.rglob(file_name)
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def format_derivation(derive: Callable[..., sb.Derivation], **keywords: object) -> str:
    derivation = derive(**keywords)
    return f"{sb.export(derivation, 'text')}\nrules: {[step.rule for step in derivation.steps]}"


def format_verdict(record: dict) -> str:
    return sb.export(sb.verify(record["claim"], given=record["given"]), "text")


def iter_derivations(_: argparse.Namespace) -> SnapshotCases:
    problems = {name: entry.derive for name, entry in sb.catalogue().items()}
    for record in load_records("textbook_problems.jsonl"):
        goal = next((goal for goal in ("minimize", "maximize") if goal in record), None)
        keywords = {"wrt": record[goal]} if goal else {key: record.get(key) for key in ("to", "in_terms_of")}
        solve = getattr(sb, goal or "derive")
        problems[record["name"]] = partial(solve, record["start"], given=record["given"], **keywords)
    for name, derive in problems.items():
        for detail in DETAIL_LEVELS:
            yield f"{name} ({detail})", partial(format_derivation, derive, detail=detail)


def iter_verdicts(_: argparse.Namespace, file_name: str) -> SnapshotCases:
    for record in load_records(file_name):
        yield f"{record['claim']} given {record['given']}", partial(format_verdict, record)


def iter_reports(arguments: argparse.Namespace) -> SnapshotCases:
    def format_report(path: Path) -> str:
        command = [sys.executable, "-m", "symbayes", "check", "--format", "json", "--jobs", "1", str(path)]
        output = subprocess.run(command, capture_output=True, encoding="utf-8", check=False).stdout
        return json.dumps(json.loads(output), indent=1, ensure_ascii=False)

    for path in arguments.documents:
        yield str(path), partial(format_report, path)


def iter_signatures(_: argparse.Namespace) -> SnapshotCases:
    def format_parameters(function: Callable[..., object]) -> str:
        return ", ".join(inspect.signature(function).parameters)

    for name in sb.__all__:
        if inspect.isfunction(member := getattr(sb, name)):
            yield name, partial(format_parameters, member)
        elif inspect.isclass(member):
            yield name, partial(", ".join, [attribute for attribute in dir(member) if not attribute.startswith("_")])


CASE_GENERATOR_BY_SECTION = {
    "derivations": iter_derivations,
    "claims": partial(iter_verdicts, file_name="claims.jsonl"),
    "traps": partial(iter_verdicts, file_name="traps.jsonl"),
    "reports": iter_reports,
    "signatures": iter_signatures,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--only", nargs="+", choices=CASE_GENERATOR_BY_SECTION, default=CASE_GENERATOR_BY_SECTION)
    parser.add_argument("--documents", nargs="+", type=Path, default=[], help="files for the section `reports`")
    arguments = parser.parse_args()
    arguments.output_directory.mkdir(parents=True, exist_ok=True)
    for section in arguments.only:
        with (arguments.output_directory / f"{section}.txt").open("w", encoding="utf-8") as output:
            for name, format_case in CASE_GENERATOR_BY_SECTION[section](arguments):
                try:
                    text = format_case()
                except sb.SymbayesError as error:
                    text = f"{type(error).__name__}: {error}"
                print(f"## {name}\n{text}\n", file=output)


if __name__ == "__main__":
    main()
