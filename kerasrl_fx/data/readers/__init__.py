"""From vendors' files to bars."""
