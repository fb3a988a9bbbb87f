"""Files, caches, devices, progress and workers: what every layer needs from the machine."""
