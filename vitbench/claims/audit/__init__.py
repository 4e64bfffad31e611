"""A paper's table: what it prints, which models it means, and what each figure fits."""
