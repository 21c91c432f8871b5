"""The operations and functions of the language, one record each."""
