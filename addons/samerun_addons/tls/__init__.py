"""The certificate authority that agents trust, and the certificates that it signs."""

CERTIFICATE = "ca.pem"
KEY = "ca-key.pem"  # the key and its certificate in one file, so that they are made together or not at all
