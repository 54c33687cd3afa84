"""The fastgemm command: info, selftest and bench."""
