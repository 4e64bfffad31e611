"""`doctor`: whether this machine can give figures that are worth trusting."""

import json

from typer import Exit

from vitbench.cli import options


def doctor(as_json: options.Json = False) -> None:
    """Say whether this machine can give trustworthy figures. Exits 1 if it has a problem."""
    from vitbench.cli.doctor import gpus, host
    from vitbench.report import terminal

    findings = [*host.of_host(), *gpus.of_gpus()]
    problems = sum(finding.level == "problem" for finding in findings)
    if as_json:
        print(json.dumps([finding._asdict() for finding in findings], indent=1))
    else:
        for subject, level, finding, advice in findings:
            terminal.say(f"{level:<8}{subject}: {finding}.")
            if advice:
                terminal.say(f"{'':<8}{advice}")
        terminal.say(
            "Mend the problems above before you time." if problems else "No problem was found."
        )
    raise Exit(int(bool(problems)))
