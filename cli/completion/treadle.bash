# Completion of treadle for bash. The program itself says what may come next.
# shellcheck shell=bash
_treadle() {
  local rest=${COMP_LINE:0:COMP_POINT} words=() index space
  # Bash also cuts words at = and :, so those that no space parts are joined again.
  for ((index = 0; index <= COMP_CWORD; index++)); do
    space=${rest%%[![:space:]]*}
    rest=${rest#"$space"}
    [[ -z $space && $index -gt 0 ]] || words+=("")
    words[-1]+=${rest:0:${#COMP_WORDS[index]}}
    rest=${rest:${#COMP_WORDS[index]}}
  done
  words[-1]=${words[-1]#[\"\']}

  local paths word kept=${words[-1]%"$2"}
  COMPREPLY=()
  {
    read -r paths
    while IFS=$'\t' read -r word _; do COMPREPLY+=("${word#"$kept"}"); done
  } < <("${1/#\~/$HOME}" __complete "${words[@]:1}" 2>/dev/null)
  case $paths in
    files | folders)
      compopt -o filenames
      [[ $paths == files ]] && paths='file' || paths='directory'
      mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -A "$paths" -- "$2")
      ;;
  esac
}
complete -F _treadle treadle
