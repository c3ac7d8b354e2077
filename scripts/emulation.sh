#!/usr/bin/env bash
# Checks on a binary that runs on an emulated processor. Sourced by the parts of tier 4, which set `root`.
# Each EMULATED argument is a command that ends with the binary, such as: qemu-x86_64 -cpu Nehalem build/treadle
set -euo pipefail

chat=${root:?}/tests/fixtures/models/chat
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset TREADLE_CPU

fail() {
  echo "tier4: $*" >&2
  exit 1
}

# member FILE KEY: one member of a JSON object.
member() {
  python3 -c 'import json, sys; print(json.load(open(sys.argv[1], "rb"))[sys.argv[2]])' "$@"
}

# ask EMULATED...: the chat fixture's question, answered greedily into $scratch/out and $scratch/err.
ask() {
  local question length
  question=$(member "$chat/expected.json" question)
  length=$(member "$chat/expected.json" tokens | wc -w)
  timeout 120 "$@" run "$chat" --device cpu --prompt "$question" --max-tokens "$length" --temperature 0 --json \
    </dev/null >"$scratch/out" 2>"$scratch/err"
}

# expect_answer SET EMULATED...: the binary picks SET by itself, and generates the reference's tokens.
expect_answer() {
  local set=$1 device tokens expected
  shift
  ask "$@" || fail "$* ended with status $?: $(<"$scratch/err")"
  device=$(member "$scratch/out" device)
  tokens=$(member "$scratch/out" tokens)
  expected=$(member "$chat/expected.json" tokens)
  [[ $device == "cpu $set,"* ]] || fail "$* chose \"$device\", not $set"
  [[ $tokens == "$expected" ]] || fail "$* generated $tokens, not $expected"
  echo "ok: $* picks $set and generates the expected tokens"
}

# expect_refusal SET EMULATED...: asking for SET is an error that names it and the way out.
expect_refusal() {
  local set=$1 status=0
  shift
  TREADLE_CPU=$set ask "$@" || status=$?
  if ((status != 1)) || [[ -s $scratch/out ]] || ! grep -q "lacks $set\..*TREADLE_CPU.*portable" "$scratch/err"; then
    fail "$* must refuse TREADLE_CPU=$set with status 1, but ended with $status: $(<"$scratch/err")"
  fi
  echo "ok: $* refuses TREADLE_CPU=$set"
}

# expect_own_symbols NM BUILD SET: the linker keeps one copy of an inline function, and any caller may get it. So code
# compiled for SET may export nothing outside treadle::cpu::SET.
expect_own_symbols() {
  local nm=$1 build=$2 set=$3 symbols strays
  # Mangled, since a demangled template starts with its return type. The prefixes are those of a function's local
  # names, guard variables, virtual tables and type information, and a member's qualifiers.
  local own="^_Z(GV|T[VIS])?Z*N[KRO]*7treadle3cpu${#set}${set}"
  symbols=$(find "$build/CMakeFiles/treadle_$set.dir" -name '*.o' \
    -exec "$nm" --defined-only --extern-only --format=just-symbols {} +)
  grep -Eq "${own}8routinesE$" <<<"$symbols" || fail "the objects of treadle_$set do not define its routines"
  # DW.ref.* is the address of the exception handler: data, and the same in every object.
  if strays=$(grep -Ev -e "$own" -e '^DW\.ref\.' <<<"$symbols"); then
    fail "treadle_$set defines symbols outside its namespace:"$'\n'"$(c++filt <<<"$strays")"
  fi
  echo "ok: treadle_$set defines nothing outside its namespace"
}
