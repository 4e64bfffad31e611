"""Looking inside torch's models and tensors."""
