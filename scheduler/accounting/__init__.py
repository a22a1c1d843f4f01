"""What the leader adds to the accounts, and why they hold a pod."""
