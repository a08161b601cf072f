"""Ray: connecting to a cluster, planning and starting the workers, and checking their nodes."""
