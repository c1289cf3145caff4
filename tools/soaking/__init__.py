"""The soak test behind tools/soak."""
