"""The worker's side: the one set-up of a model, and the tasks that a worker can be given."""
