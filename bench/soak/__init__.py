"""The soak: Berth on the sandbox, under a moving supply and random faults, judged by true draw."""
