"""What bodies look like on the wire: content codings, JSON, forms and event streams."""
