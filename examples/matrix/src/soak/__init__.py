"""A busy room with crashes, compared afterwards with the server's own timeline."""
