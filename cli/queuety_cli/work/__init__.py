"""Worker processes: their signals, their logs and their supervisor."""
