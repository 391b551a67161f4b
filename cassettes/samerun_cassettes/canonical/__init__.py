"""What a request means, without how it happened to be spelled."""
