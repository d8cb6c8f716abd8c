#!/bin/sh
# Stands before git on a sandbox's PATH. Some git commands change the repository first and its config last.
# The config is read-only here, so they would stop half way. These are refused whole, with what to do instead.
git=$_TENUTO_GIT

instead() {
    folder=.
    while :; do
        case $1 in
            -C) case $2 in /*) folder=$2 ;; *) folder=$folder/$2 ;; esac; shift ;;
            -c | --git-dir | --work-tree | --namespace) shift ;;
            -*) ;;
            *) break ;;
        esac
        [ $# -gt 0 ] && shift
    done
    command=$1
    [ $# -gt 0 ] && shift
    for word; do
        case $command:$word in
            branch:-[mMcC] | branch:-f[mc] | branch:--move | branch:--copy)
                advice="Use 'git switch -c NEW', then 'git branch -d OLD'." ;;
            push:--set-upstream | push:-u* | push:-[fqv]u*)
                advice="Push without -u, naming the remote and the branch." ;;
            branch:-[tu] | branch:--track* | branch:--set-upstream-to* | checkout:-t | checkout:--track* | switch:-t | switch:--track*)
                advice="Make the branch with --no-track." ;;
            worktree:add | worktree:move | worktree:remove | worktree:repair)
                advice="For another checkout, use 'git clone --shared . /tmp/NAME'." ;;
            submodule:add | submodule:deinit | remote:add | remote:rename | remote:remove | remote:rm)
                advice="Use the URL directly, or say that the user must run this." ;;
        esac
        case $command in worktree | submodule | remote) case $word in -*) ;; *) break ;; esac ;; esac
    done
}

advice=
instead "$@"
if [ -n "$advice" ] && config=$("$git" -C "$folder" rev-parse --path-format=absolute --git-path config 2>/dev/null) && [ ! -w "$config" ]; then
    echo "Nothing was changed: this 'git $command' must write the repository's config, which the sandbox keeps read-only. $advice" >&2
    exit 1
fi
exec "$git" "$@"
