"""`doctor`."""

import json

from typer import Exit

from vitbench.cli import options


def doctor(as_json: options.Json = False) -> None:
    """Say whether this machine can give trustworthy figures. Exits 1 if it has a problem."""
    from vitbench.api.doctor import examine
    from vitbench.report import terminal

    findings = examine()
    problems = sum(finding.level == "problem" for finding in findings)
    if as_json:
        print(json.dumps([finding._asdict() for finding in findings], indent=1))
    else:
        for subject, level, found, advice in findings:
            terminal.say(f"{level:<8}{subject}: {found}.")
            if advice:
                terminal.say(f"{'':<8}{advice}")
        terminal.say(
            "Mend the problems above before you time." if problems else "No problem was found."
        )
    raise Exit(int(bool(problems)))
