# The rest needs packages built, and belongs to the tiers `package` and `aarch64`.
if(NOT NCCL_SKEW_SANITIZE)
  skew_pytest(packaging "tests/package/test_configure.py;tests/package/test_launch.py;tests/package/test_layout.py;tests/package/test_marks_header.py;tests/package/test_recipes.py")
endif()
