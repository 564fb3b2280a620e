"""Runs the example bots as processes, between fake platforms, a fake model and the real daemon."""
