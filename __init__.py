"""Record a person driving, learn an agent that drives like them, and inject it into live exercises."""
