# pandas and Arrow, as a notebook's user has them.
need_wheels frames pandas==3.1.1 pyarrow==26.0.1 numpy python-dateutil six
