"""Messages, sources and their codecs, admission and rejections."""
