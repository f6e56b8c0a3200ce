"""The compiler's library, arrays, and building and launching functions."""
