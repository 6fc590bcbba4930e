import re

from scripts.generate_notation_tables import MANUAL_PATH, generate_tables, update_tables


def test_manual_contains_current_tables():
    page = MANUAL_PATH.read_text("utf-8")
    assert set(re.findall(r"<!-- table: (\w+)", page)) == set(generate_tables())
    assert page == update_tables(page)
