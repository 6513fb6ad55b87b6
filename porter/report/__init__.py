"""Results as text for people: terminal, HTML, Markdown and CSV."""
