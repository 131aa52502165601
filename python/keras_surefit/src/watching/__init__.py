"""What Python code reads and writes beside tensors, which a trace cannot see."""
