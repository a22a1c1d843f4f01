"""The pods that wait: their states, their order, and what each has been told."""
