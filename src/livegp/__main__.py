"""``python -m livegp`` is the ``livegp`` command."""

from livegp.cli import main

if __name__ == "__main__":
    main(prog_name="livegp")
