"""The certificate authority that agents trust, and the certificates that it signs."""
