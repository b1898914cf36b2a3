"""Plimsoll timed beside its peers."""
