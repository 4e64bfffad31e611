"""The functions behind the catalogue's `property` claims. Each returns the size of an error.

They observe the running model and compare it with something computed without the model's code.
"""
