"""Data bundled for ``livegp example``. README.md here gives its source."""
