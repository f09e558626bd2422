"""nccl_skew/marks.h is plain C, and needs no library."""

import subprocess


def test_a_c_program_runs_without_the_plugin(checkout, tmp_path):
    (tmp_path / "job.c").write_text("""
        #include <nccl_skew/marks.h>
        int main(void) {
          for (int step = 0; step < 1000; ++step) nccl_skew_step(step);
          return dlerror() != 0;
        }
    """)
    flags = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-I{checkout}/include"]
    subprocess.run(["gcc", *flags, "job.c", "-ldl"], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "a.out"]).returncode == 0
