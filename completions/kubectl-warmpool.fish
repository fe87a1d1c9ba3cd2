# Completes kubectl-warmpool in fish. Put this file in ~/.config/fish/completions.
function __kubectl_warmpool
    set -l typed (commandline -ct)
    set -l lines (kubectl-warmpool __complete (commandline -opc)[2..] "$typed")
    set -l flag (string match -r -- '^-[^=]*=' "$typed")
    if test "$lines[-1]" = :0
        __fish_complete_path "$typed"
    else
        set -e lines[-1]
        for line in $lines
            echo "$flag$line"
        end
    end
end
complete -c kubectl-warmpool -f -a '(__kubectl_warmpool)'
