"""Find the seasons of a stream, and give each a kernel."""
