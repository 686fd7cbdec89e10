# Comes before every shell sample. It keeps samples from changing the build that is under test, or
# from starting the tests that are running them.
set -euo pipefail

make() {
  local flags=(--directory "$CHECKOUT" --assume-old=build)
  case $1 in
    demo | install) ;;
    # These only have to exist. CI and tests/python/install run them, or they take an hour.
    *) flags+=(--dry-run) ;;
  esac
  command make "${flags[@]}" "$@"
}

# tests/python/install installs the package, from a wheel and from git.
pip() { [[ $1 == install ]]; }
