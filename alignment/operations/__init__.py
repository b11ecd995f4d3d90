"""Running an installation: its checks, its scheduled work, and copying an experiment."""
