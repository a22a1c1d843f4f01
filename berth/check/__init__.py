"""What `berth check` finds in a config, given its queries' results and the cluster's nodes."""
