"""From summaries to intervals and tests. Private, but for `Bootstrap`."""
