"""What any of Berth's servers needs: logs, errors, loading a config, probes and gunicorn."""
