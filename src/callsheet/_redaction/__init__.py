"""Takes secrets out of exchanges and of text, before either is stored or printed."""
