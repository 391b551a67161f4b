"""What bodies look like on the wire: content codings, forms and event streams."""
