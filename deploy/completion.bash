# Completion for bash. The words come from --help, so they are never out of date.
_graphlathe() {
    local program=$1 word=$2 previous=$3 command=${COMP_WORDS[1]} words=
    if ((COMP_CWORD == 1)); then
        words="$("$program" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z-]*\) .*/\1/p') --help --version"
    elif [[ $word == -* ]]; then
        words=$("$program" "$command" --help 2>/dev/null | sed -n 's/^  \(--[a-z0-9-]*\).*/\1/p')
    elif [[ $previous =~ ^--[a-z0-9-]+$ ]]; then
        words=$("$program" "$command" --help 2>/dev/null | sed -n "s/^  $previous \([a-z0-9]*|[a-z0-9|]*\).*/\1/p")
    fi
    mapfile -t COMPREPLY < <(compgen -W "${words//|/ }" -- "$word")
}
complete -o default -F _graphlathe graphlathe
