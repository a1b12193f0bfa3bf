"""`make bench`. Every figure is a ratio of two things that are timed side by side."""
