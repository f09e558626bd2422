skew_pytest(python tests/python)
