"""Recording and replay: an unchanged question never reaches the model, and a stale answer is marked."""
