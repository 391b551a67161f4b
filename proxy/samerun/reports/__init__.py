"""What commands tell people and scripts."""
