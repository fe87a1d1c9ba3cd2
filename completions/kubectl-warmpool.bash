# Completes kubectl-warmpool in bash. Source this file.
_kubectl_warmpool() {
  local line=${COMP_LINE:0:COMP_POINT} words name
  # COMP_WORDS is split at = and :, which flags and context names hold.
  read -ra words <<<"$line"
  [[ $line == *' ' ]] && words+=('')
  local typed=${words[${#words[@]} - 1]}
  typed=${typed#-*=}
  # bash replaces only what follows the last colon.
  local kept=${typed%"${typed##*:}"}
  COMPREPLY=()
  while IFS=$'\t' read -r name _; do
    case $name in
      :0) compopt -o default 2>/dev/null ;;
      :4) ;;
      *) COMPREPLY+=("$(printf %q "${name#"$kept"}")") ;;
    esac
  done < <(kubectl-warmpool __complete "${words[@]:1}")
}
complete -F _kubectl_warmpool kubectl-warmpool
