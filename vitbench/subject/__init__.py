"""A case's model with its inputs: where it comes from, its images, and looking inside it."""
