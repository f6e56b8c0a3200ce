"""The search for a product's best schedule."""
