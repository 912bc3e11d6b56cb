"""List the rules, or explain one."""

import argparse

from callsheet._cli.terminal import CLEAN, Terminal
from callsheet._report.catalogue import markdown
from callsheet._rules.catalogue import LEVELS, RULES, listed_level, rule_named


def add_arguments(parser: argparse.ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group()
    what.add_argument("name", nargs="?", metavar="NAME", help="the rule to explain")
    what.add_argument("--format", choices=("text", "markdown"), help="markdown gives the whole catalogue")


def run(options: argparse.Namespace, terminal: Terminal) -> int:
    if options.name:
        try:
            rule = rule_named(options.name)
        except ValueError as error:
            options.parser.error(str(error))
        level = listed_level(rule)
        terminal.line(f"{rule.name} ({level})", "heading")
        terminal.line(f"\n{rule.doc}\n\n{level}: {LEVELS[level]}")
    elif options.format == "markdown":
        print(markdown(), end="")
    else:
        _list_rules(terminal)
    return CLEAN


def _list_rules(terminal: Terminal) -> None:
    width = max(len(name) for name in RULES)
    for level, meaning in LEVELS.items():
        rules = [rule for rule in RULES.values() if listed_level(rule) == level]
        terminal.line(f"{level}: {meaning}", rules[0].level)
        for rule in rules:
            terminal.line(f"  {rule.name:<{width}}  {rule.summary}")
        terminal.line()
    terminal.line("`callsheet rules NAME` explains one.")
