"""Languages that know nothing of calls: JSON, YAML, JSONPath, regular expressions and typed records."""
