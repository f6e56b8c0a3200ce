"""Block-scaled tensors and the operations on them."""
