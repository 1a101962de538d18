"""The engine, which turns a request by position into lists."""
