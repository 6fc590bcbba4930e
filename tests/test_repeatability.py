"""Results depend neither on Python's hash seed nor on earlier queries."""

import json
import os
import subprocess
import sys
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).parent.parent
JOB_SCRIPT = """
import json, sys
import symbayes as sb

cases = [json.loads(line) for line in open("tests/verification/claims.jsonl", encoding="utf-8")][::9]
jobs = {f"{n} {c['family']}": lambda c=c: sb.verify(c["claim"], c["given"]) for n, c in enumerate(cases)}
jobs |= {name: entry.derive for name, entry in list(sb.catalogue().items())[::3]}
print(json.dumps({name: sb.export(jobs[name](), "json") for name in list(jobs)[:: int(sys.argv[1])]}))
"""


def run_jobs(seed, direction):
    environment = {**os.environ, "PYTHONHASHSEED": seed}
    command = [sys.executable, "-c", JOB_SCRIPT, direction]
    return json.loads(
        subprocess.run(command, cwd=REPOSITORY_ROOT, env=environment, capture_output=True, check=True).stdout
    )


def test_output_is_independent_of_hash_seed_and_order():
    forwards = run_jobs("1", "1")
    assert len(forwards) > 30
    assert forwards == run_jobs("2", "-1")
