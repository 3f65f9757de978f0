"""`listen --http`: the web page, the API for voices and calls, metrics, and WebSockets for events and audio."""
