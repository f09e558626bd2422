# libFuzzer on each parser in $FUZZ_TARGETS, or on all, for $FUZZ_SECONDS each (600) or for $FUZZ_RUNS seeded inputs
need_packages clang libclang-rt-dev
read -r -a targets <<< "${FUZZ_TARGETS:-$(basename -s .cc tests/fuzz/*.cc | xargs)}"
build fuzz "${targets[@]/#/fuzz-}"
length=(-max_total_time="${FUZZ_SECONDS:-600}")
if [[ -v FUZZ_RUNS ]]; then length=(-seed=1 -runs="$FUZZ_RUNS"); fi
for target in "${targets[@]}"; do
  # What it learns stays in the corpus for the next run, and so does an input that fails.
  work=build/fuzz/$target
  mkdir -p "$work/corpus"
  # Binary formats are found by following comparisons. That slows a text parser several times, so those have seeds.
  follow=1
  if [[ -d tests/fuzz/seeds/$target ]]; then
    cp "tests/fuzz/seeds/$target"/* "$work/corpus"
    follow=0
  fi
  say "Fuzzing $target"
  # AddressSanitizer before LLVM 18 cannot cope with the address randomisation of newer kernels.
  launcher=()
  if setarch -R true 2> /dev/null; then launcher=(setarch -R); fi
  if ! "${launcher[@]}" "build/fuzz/bin/fuzz-$target" "$work/corpus" -artifact_prefix="$work/" -max_len=2048 \
    -len_control=0 -timeout=120 "${length[@]}" -use_value_profile=$follow -print_funcs=0 \
    2> "$work/log"; then
    tail -n 60 "$work/log" >&2
    exit 1
  fi
  tail -n 2 "$work/log" >&2
done
