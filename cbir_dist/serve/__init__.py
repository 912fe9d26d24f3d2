"""Query actors, the HTTP API and the web page."""
