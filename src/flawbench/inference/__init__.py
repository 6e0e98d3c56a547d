"""Model inference: lenses, models, backends, budgets and the runner."""
