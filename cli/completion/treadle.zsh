#compdef treadle
# Completion of treadle for zsh. The program itself says what may come next.
_treadle() {
  local line result=1
  local -a lines offers
  lines=("${(@f)$("${${(Q)words[1]}/#\~/$HOME}" __complete "${(@Q)words[2,CURRENT-1]}" "${(Q)PREFIX}" 2>/dev/null)}")
  for line in "${(@)lines[2,-1]}"; do
    offers+=("${${line//:/\\:}/$'\t'/:}")
  done
  _describe treadle offers && result=0
  compset -P 1 '--*='
  case $lines[1] in
    files) _files && result=0 ;;
    folders) _files -/ && result=0 ;;
  esac
  return result
}

if [[ $funcstack[1] == _treadle ]]; then
  _treadle "$@" # found on fpath
else
  compdef _treadle treadle
fi
