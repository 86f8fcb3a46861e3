# Completion of rankle for bash, and for zsh after bashcompinit. Options are read from --help.

_rankle() {
  local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} words="" index
  COMPREPLY=()

  # After -- come a program and its own arguments.
  for ((index = 1; index < COMP_CWORD; index++)); do
    [[ ${COMP_WORDS[index]} == -- ]] || continue
    if ((index == COMP_CWORD - 1)) && [[ $current != */* ]]; then
      COMPREPLY=($(compgen -c -- "$current"))
    fi
    return 0
  done

  if ((COMP_CWORD == 1)); then
    words="run replay gate report watch doctor probe --help --version"
  elif [[ $previous == --strategy ]]; then
    words="portfolio random pct pos exhaustive"
  elif [[ $previous == --format ]]; then
    words="text html markdown json junit sarif perfetto"
  elif [[ $previous == --fault ]]; then
    words="kill stuck-collective slow-rank"
  elif [[ $current == -* ]]; then
    words=$("${COMP_WORDS[0]}" "${COMP_WORDS[1]}" --help 2>/dev/null | sed -En 's/^ +(-., ?)?(--[a-z-]+).*/\2/p')
  fi
  COMPREPLY=($(compgen -W "$words" -- "$current"))
}

complete -o default -F _rankle rankle
