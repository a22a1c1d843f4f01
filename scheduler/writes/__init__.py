"""All that the scheduler writes to the API server."""
