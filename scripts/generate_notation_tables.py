"""Update the tables in docs/notation.md from the parser's tables: `python scripts/generate_notation_tables.py`."""

import re
from pathlib import Path

from symbayes.expr import DISTRIBUTION_OPS
from symbayes.parsing import command_table
from symbayes.parsing.functions import CONVENTIONAL_FUNCTIONS

MANUAL_PATH = Path(__file__).parents[1] / "docs" / "notation.md"


def format_code(texts):
    return " ".join("`" + text.replace("|", r"\|") + "`" for text in texts)


def format_table(column_headers, rows):
    lines = [column_headers, ["---"] * len(column_headers), *rows]
    return "".join("| " + " | ".join(line) + " |\n" for line in lines)


def build_spelling_rows(rows):
    return [[name.replace("_", " "), format_code(row.split())] for name, row in rows.items() if name]


def generate_tables():
    distribution_rows = command_table.DISTRIBUTION_SPELLINGS.items()
    functions = command_table.FUNCTION_SPELLINGS | command_table.DERIVED_FUNCTION_SPELLINGS
    return {
        "relations": format_table(
            ["Relation", "Spellings"],
            build_spelling_rows(command_table.RELATION_SPELLINGS | command_table.ARROW_SPELLINGS),
        ),
        "signs": "; ".join(format_code(row.split()) for row in command_table.SIGN_SPELLINGS.values()) + "\n",
        "functions": "; ".join(format_code(row.split()) for row in functions.values()) + "\n",
        "probability": format_table(
            ["Operator", "Spellings"], build_spelling_rows(command_table.PROBABILISTIC_SPELLINGS)
        ),
        "fonts": format_table(
            ["Font or accent", "Spellings"],
            build_spelling_rows(command_table.FONT_SPELLINGS | command_table.ACCENT_SPELLINGS),
        ),
        "letters": format_table(
            ["Letter", "Arguments", "Meaning"],
            [
                [letter, str(argument_count), meaning]
                for (letter, argument_count), (_, meaning) in CONVENTIONAL_FUNCTIONS.items()
            ],
        ),
        "distributions": format_table(
            ["Spellings", "Parameters", "Meaning"],
            [
                [
                    format_code(row.split()),
                    ", ".join(DISTRIBUTION_OPS[name].arguments.split()),
                    DISTRIBUTION_OPS[name].description,
                ]
                for name, row in distribution_rows
            ],
        ),
        "words": "; ".join(", ".join(row.split("|")) for row in command_table.PROPERTY_SPELLINGS.values()) + ".\n",
    }


def update_tables(page):
    generated_tables = generate_tables()
    return re.sub(
        r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)",
        lambda match: f"{match[1]}\n{generated_tables[match[2]]}\n{match[3]}",
        page,
        flags=re.DOTALL,
    )


if __name__ == "__main__":
    MANUAL_PATH.write_text(update_tables(MANUAL_PATH.read_text("utf-8")), "utf-8")
