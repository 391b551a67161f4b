"""Local stand-ins for everything that the claims agent calls: a scripted model provider and three tools."""
