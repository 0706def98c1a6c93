"""The daemon, from outside."""
