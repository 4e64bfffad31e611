"""A module for each way of naming a model: built-in, a library's, the user's code or a file."""
