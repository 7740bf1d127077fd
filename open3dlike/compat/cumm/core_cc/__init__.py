"""Where the original has its compiled classes, which pickles name."""
