"""The commands and their options, grouped by purpose."""
