"""The calls on arrays: products, top-k, packing and quantizing."""
