"""What works on whole scans: an index, registration, pictures and the demo."""
