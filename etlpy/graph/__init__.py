"""What an expression computes, with its data left out: operations, nodes and layouts."""
