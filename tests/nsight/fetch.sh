# Sourced by scripts/tiers/nsight.sh. Puts two real Nsight releases into build/deps, about 3 GB in all.

# Debian's Nsight Systems 2022.4 has ImportNvtxt. It is in non-free, which is read into a list of its own so that the
# system's sources stay as they are. It is unpacked, since installing it would pull in a driver.
need_nsight_importer() {
  local folder=$deps/nsight-2022 package
  [[ -e $folder/complete ]] && return
  rm -rf "$folder"
  say "Unpacking Debian's Nsight Systems into build/deps"
  mkdir -p "$folder/apt/lists/partial" "$folder/apt/cache"
  local mirror
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Codename: bookworm' | grep -m1 '/debian/$')
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror bookworm non-free" > "$folder/apt/sources.list"
  local apt=(apt-get -qq -o "Dir::Etc::SourceList=$folder/apt/sources.list" -o Dir::Etc::SourceParts=/dev/null
    -o "Dir::State::Lists=$folder/apt/lists" -o "Dir::Cache=$folder/apt/cache" -o "APT::Sandbox::User=$(id -un)")
  (cd "$folder/apt" && "${apt[@]}" update && "${apt[@]}" download nsight-systems nsight-systems-target)
  for package in "$folder"/apt/*.deb; do dpkg-deb -x "$package" "$folder"; done
  rm -r "$folder/apt"
  ln -sf /usr/lib/x86_64-linux-gnu/libssh.so.4 "$folder/usr/lib/nsight-systems/host-linux-x64/libssh.so"
  # Its nsys looks for the host's programs beside its own real folder.
  ln -s ../../nsight-systems/host-linux-x64 "$folder/usr/lib/x86_64-linux-gnu/nsight-systems/"
  touch "$folder/complete"
}

# conda-forge's Nsight Compute carries a current nsys, which can replay, and a viewer that opens its reports.
need_nsight_current() {
  local folder=$deps/nsight-2026
  [[ -e $folder/complete ]] && return
  command -v micromamba > /dev/null || { say "This tier needs micromamba, to install Nsight from conda-forge."; exit 1; }
  say "Installing conda-forge's nsight-compute into build/deps"
  micromamba create -q -y -p "$folder" -c conda-forge 'nsight-compute=2026.1'
  touch "$folder/complete"
}
