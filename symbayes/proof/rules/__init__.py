"""The rule sets. Each module of this package defines a tuple `RULES` and is discovered automatically."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from symbayes.proof.kernel.rule import ComputedRule, Rule


@cache
def load_rule_sets() -> dict[str, tuple[Rule | ComputedRule, ...]]:
    """Return the rules of each module, by module name."""
    return {module.name: import_module(f"{__name__}.{module.name}").RULES for module in iter_modules(__path__)}


@cache
def get_rules_by_name() -> dict[str, Rule | ComputedRule]:
    return {rule.name: rule for rule_set in load_rule_sets().values() for rule in rule_set}


def get_rule(name: str) -> Rule:
    """Return the pattern rule called `name`. Raise `KeyError` if there is none."""
    rule = get_rules_by_name()[name]
    assert isinstance(rule, Rule)
    return rule
