"""Time each feature and the comparable libraries in one run: `python scripts/benchmark.py [SECTION ...] [--posts PATH
...]`.

The script needs the `test` extra and math-verify. Caches are cleared before each timed call, and the minimum is
reported.
"""

import argparse
import gc
import json
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import scipy.linalg

import symbayes as sb

CLAIM_RECORDS = [
    json.loads(line)
    for line in (Path(__file__).parent.parent / "tests" / "verification" / "claims.jsonl").open(encoding="utf-8")
]
RIDGE_OBJECTIVE = r"\lVert \mathbf{X} \mathbf{w} - \mathbf{y} \rVert^2 + \lambda \lVert \mathbf{w} \rVert^2"
SECTION_TEMPLATE = r"""
## Part {n}

Let $X$ and $Y$ be independent random variables, and let $a$ be a constant.

$$\operatorname{{Var}}[aX + {n}Y] = a^2 \operatorname{{Var}}[X] + {n}^2 \operatorname{{Var}}[Y]$$

With $\bar{{x}} = \frac{{1}}{{n}} \sum_{{i=1}}^n x_i$,

$$\sum_{{i=1}}^n (x_i - \bar{{x}})^2 + {n} = \sum_{{i=1}}^n x_i^2 - n \bar{{x}}^2 + {n}$$
"""
PROSE_SAMPLE = """
## Priors

The posterior combines what was believed before with what the data show, e.g. a
*vague* prior and a [sharp](https://example.org/likelihood) likelihood. It is
rarely known in closed form. A sampler then stands in for the formula, and its
output has to be checked for convergence before any summary is reported.

A conjugate prior avoids all this, at the price of a family that may not say what
the analyst believes. Whether that matters depends on the amount of data: with
many observations, any prior that is positive near the truth gives the same answer.

- Run `fit` with four chains.
- Compare the chains, and discard the first half of each.

The cost of a run is about $5 on a rented machine, which is small beside the cost
of collecting the data, so there is little reason to stop a sampler early.
"""


def clear_caches():
    """Clear the bounded caches, which are keyed by formula. Unbounded ones hold tables that are parsed once."""
    for name, module in list(sys.modules.items()):
        for value in vars(module).values() if name.startswith("symbayes") else ():
            if hasattr(value, "cache_info") and value.cache_info().maxsize:
                value.cache_clear()


def measure_seconds(call, repeat_count=3, clock=time.perf_counter):
    durations = []
    for _ in range(repeat_count):
        clear_caches()
        start = clock()
        call()
        durations.append(clock() - start)
    return min(durations)


def make_command_runner(*arguments):
    return partial(subprocess.run, [sys.executable, *arguments], capture_output=True, check=False)


def print_timing(label, seconds, comparison=""):
    formatted_duration = f"{seconds * 1e3:.2f} ms" if seconds < 0.1 else f"{seconds:.2f} s"
    print(f"{label:<58}{formatted_duration:>10}  {comparison}", flush=True)


def benchmark_scaling(label, make_call, small_size):
    """Print how the time grows from `small_size` to ten times that. `make_call(n)` returns a call with input size n."""
    small_duration, large_duration = (
        measure_seconds(make_call(small_size), 2),
        measure_seconds(make_call(10 * small_size), 2),
    )
    print_timing(
        f"{label}: {10 * small_size:,} against {small_size:,}",
        large_duration,
        f"{large_duration / small_duration:.1f} times as long",
    )


def print_comparison(label, pairs, baseline_name):
    ratio = statistics.median(baseline_seconds / elapsed_seconds for elapsed_seconds, baseline_seconds in pairs)
    print_timing(
        f"{label}, median of {len(pairs)}",
        statistics.median(elapsed_seconds for elapsed_seconds, _ in pairs),
        f"{ratio:.0f}x {baseline_name}",
    )


def get_claim_operands():
    return [case["claim"].split(" = ") for case in CLAIM_RECORDS if "aligned" not in case["claim"]]


def benchmark_parse(_):
    from latex2sympy2 import LatexCalculator

    pairs, baseline_parser = [], LatexCalculator()
    for side in dict.fromkeys(side for operands in get_claim_operands() for side in operands):
        try:
            pairs.append(
                (measure_seconds(partial(sb.parse, side)), measure_seconds(partial(baseline_parser.parse, side), 2))
            )
        except Exception:  # latex2sympy2 raises many exception types for unsupported input.
            continue
    print_comparison("parse", pairs, "latex2sympy2")
    benchmark_scaling(
        "parse, terms", lambda n: partial(sb.parse, " + ".join(f"a_{{{k}}} x^{{{k}}}" for k in range(n))), 200
    )


def benchmark_verify(_):
    import math_verify

    def run_math_verify(operands):
        left, right = (math_verify.parse(f"${operand}$", fallback_mode="no_fallback") for operand in operands)
        return bool(left and right) and (math_verify.verify(left, right), True)

    durations = [measure_seconds(partial(sb.verify, case["claim"], case["given"]), 2) for case in CLAIM_RECORDS]
    print_timing(f"verify, median of {len(durations)} claims", statistics.median(durations))
    print_timing("verify, slowest", max(durations))
    pairs = []
    for case, elapsed_seconds in zip(CLAIM_RECORDS, durations, strict=True):
        operands = case["claim"].split(" = ")
        start = time.perf_counter()
        if len(operands) == 2 and "aligned" not in case["claim"] and run_math_verify(operands):
            pairs.append((elapsed_seconds, time.perf_counter() - start))
    print_comparison("verify", pairs, "math-verify")
    benchmark_scaling(
        "verify, links", lambda n: partial(sb.verify, " = ".join(f"(x + {k})^2 - {k}(2x + {k})" for k in range(n))), 20
    )
    print_timing(
        "verify, command line",
        measure_seconds(make_command_runner("-m", "symbayes", "verify", "(a+b)^2 = a^2 + 2ab + b^2")),
    )


def benchmark_derive(_):
    durations = [measure_seconds(entry.derive, 2) for entry in sb.catalogue().values()]
    print_timing(f"derive, median of {len(durations)} catalogue entries", statistics.median(durations))
    print_timing("derive, slowest", max(durations))
    print_timing(
        "derive, command line", measure_seconds(make_command_runner("-m", "symbayes", "show", "bayes-partition"))
    )


def benchmark_export(_):
    derivation = sb.catalogue()["normal-equations"].derive()
    for output_format in ("text", "markdown", "html"):
        print_timing(
            f"export the normal equations as {output_format}",
            measure_seconds(partial(sb.export, derivation, output_format)),
        )


def benchmark_lambdify(_):
    build_function = partial(
        sb.lambdify,
        [r"\mathbf{X}", r"\mathbf{y}", r"\lambda"],
        sb.minimize(RIDGE_OBJECTIVE, r"\mathbf{w}", [r"\lambda > 0"]),
    )
    print_timing("lambdify, building ridge", measure_seconds(build_function))
    ridge, rng = build_function(), np.random.default_rng(0)
    for row_count, column_count in ((20, 3), (100_000, 50)):
        x, y = rng.normal(size=(row_count, column_count)), rng.normal(size=row_count)

        def solve_with_lapack(x=x, y=y, column_count=column_count):
            stacked_design, targets = np.vstack([x, 0.5**0.5 * np.eye(column_count)]), np.r_[y, np.zeros(column_count)]
            projected_targets, triangular_factor = scipy.linalg.qr_multiply(stacked_design, targets)
            return scipy.linalg.solve_triangular(triangular_factor, projected_targets)

        elapsed_seconds = measure_seconds(partial(ridge, x, y, 0.5), 5)
        print_timing(
            f"lambdify, ridge at {row_count:,} x {column_count}",
            elapsed_seconds,
            f"{elapsed_seconds / measure_seconds(solve_with_lapack, 5):.2f} times LAPACK QR's",
        )


def benchmark_check(options):
    with tempfile.TemporaryDirectory() as directory:

        def write_post(section_count, name="post"):
            path = Path(directory) / f"{name}-{section_count}.md"
            path.write_text(
                "".join(SECTION_TEMPLATE.format(n=n) for n in range(2, section_count + 2)), encoding="utf-8"
            )
            return path

        import_seconds = measure_seconds(make_command_runner("-c", "import latex2sympy2"), 5)
        for path in (write_post(3), *options.posts):
            elapsed_seconds = measure_seconds(
                make_command_runner("-m", "symbayes", "check", str(path)), 5 if Path(path).is_file() else 1
            )
            print_timing(
                f"check {Path(path).name}, cold",
                elapsed_seconds,
                f"{elapsed_seconds / import_seconds:.2f} times importing latex2sympy2",
            )
        prose_path = Path(directory) / "prose.md"
        prose_path.write_text(PROSE_SAMPLE * (10**6 // len(PROSE_SAMPLE)) + "$x = x$\n", encoding="utf-8")
        print_timing(
            "check 1 MB of prose, CPU time", measure_seconds(partial(sb.check, prose_path), clock=time.process_time)
        )
        benchmark_scaling("check, sections", lambda n: partial(sb.check, write_post(n)), 20)
        benchmark_scaling("check, files", lambda n: partial(sb.check, [write_post(2, f"file{k}") for k in range(n)]), 5)
    print_timing("--help", measure_seconds(make_command_runner("-m", "symbayes", "--help"), 5))


if __name__ == "__main__":
    sections = {
        section.__name__.removeprefix("benchmark_"): section
        for section in (
            benchmark_parse,
            benchmark_verify,
            benchmark_derive,
            benchmark_export,
            benchmark_lambdify,
            benchmark_check,
        )
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(sections))
    parser.add_argument("--posts", nargs="+", default=[], metavar="PATH", help="further files or directories to check")
    arguments = parser.parse_args()
    for name in arguments.sections or sections:
        gc.collect()
        sections[name](arguments)
