"""The demo: its fleet and pods, running them on the sandbox, and the tables it prints."""
