"""The admission rules. They are pure: a pod and its namespace in, a verdict out."""
