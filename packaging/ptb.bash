# shellcheck shell=bash
# Completes ptb's commands and flags. It passes ptb only the command's name, so that nothing is run.
_ptb() {
  local current=${COMP_WORDS[COMP_CWORD]}
  local -a asked=()
  ((COMP_CWORD < 2)) || [[ ${COMP_WORDS[1]} == -* ]] || asked=("${COMP_WORDS[1]}")
  [[ ${asked[0]-} == timings && $COMP_CWORD -gt 2 ]] && asked+=("${COMP_WORDS[2]}")
  [[ $current == -* ]] && asked+=(-)
  mapfile -t COMPREPLY < <(compgen -W "$(ptb "${asked[@]}" --generate-bash-completion 2>/dev/null)" -- "$current")
}
complete -o default -F _ptb ptb
