"""Learning classes from a few labelled scans by intensity, texture and position, and finding them in new ones."""
