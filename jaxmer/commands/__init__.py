"""The command line: thin functions over `api`, grouped by what they must import."""
