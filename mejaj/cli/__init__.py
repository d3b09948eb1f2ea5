"""The command line. Commands import what they need when they run, so that help and mistakes answer at once."""

import sys


def main() -> None:
    """Run `mejaj`. A user's mistake exits with status 2 and no traceback."""
    import mejaj.cli.commands  # noqa: F401 (It adds the commands.)
    from mejaj.cli.app import app
    from mejaj.core.errors import MejajError
    from mejaj.core.escaping import terminal_text
    from mejaj.core.process import manage_memory, write_any_text

    manage_memory()
    write_any_text()
    try:
        app()
    except (MejajError, OSError) as error:
        print(terminal_text(f"Error: {error}"), file=sys.stderr)
        sys.exit(2)
