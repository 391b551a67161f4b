"""Stores: folders and buckets whose cassettes expire. docs/production.md describes their layout."""
