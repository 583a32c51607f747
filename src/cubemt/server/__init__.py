"""An HTTP server that LibreTranslate clients can use."""
