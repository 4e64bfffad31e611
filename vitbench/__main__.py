"""Where the `vitbench` command starts."""

import signal


def main() -> None:
    # Nothing needs cleaning up yet, and an interrupted import may raise anything.
    handler = signal.signal(signal.SIGINT, signal.SIG_DFL)
    from vitbench import cli

    signal.signal(signal.SIGINT, handler)
    cli.main()


if __name__ == "__main__":
    main()
