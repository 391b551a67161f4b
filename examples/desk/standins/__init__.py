"""Local stand-ins for everything that the desk calls: a scripted model provider and five of the shop's services."""
