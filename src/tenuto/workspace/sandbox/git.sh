#!/bin/sh
# Stands before git on a sandbox's PATH. Some git commands change the repository first and its config last.
# The config is read-only here, so they would stop half way. These are refused whole, with what to do instead.
git=$_TENUTO_GIT

read_arguments() {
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
    case $command in worktree | submodule | remote)
        while case $1 in -*) shift ;; *) false ;; esac; do :; done
        command="$command $1" ;;
    esac
    for word; do
        case $command:$word in
            branch:-[mMcC] | branch:-f[mc] | branch:--move | branch:--copy)
                advice="Use 'git switch -c NEW', then 'git branch -d OLD'." ;;
            push:--set-upstream | push:-u* | push:-[fqv]u*)
                advice="Push without -u, naming the remote and the branch." ;;
            branch:-[tu] | branch:--set-upstream-to* | branch:--track*)
                advice="Make branches with --no-track, and name the remote when you pull or push." ;;
            branch:-[dD] | branch:-[fr][dD] | branch:-[dD][fr] | branch:--delete) deletes=yes ;;
            checkout:-t | checkout:--track* | switch:-t | switch:--track*) advice="Use --no-track." ;;
            "worktree add":* | "worktree move":* | "worktree remove":* | "worktree repair":*)
                advice="For another checkout, use 'git clone --shared . /tmp/NAME'." ;;
            "submodule init":* | "submodule update:--init")
                advice="Use 'git -c submodule.active=. submodule update'." ;;
            "submodule add":* | "submodule deinit":* | "remote add":* | "remote rename":* | "remote remove":*)
                advice="Use the URL directly, or say that the user must run this." ;;
        esac
    done
}

config_is_read_only() {
    config=$("$git" -C "$folder" rev-parse --path-format=absolute --git-path config 2>/dev/null) &&
        [ -e "$config" ] && [ ! -w "$config" ]
}

advice= deletes=
read_arguments "$@"
if [ -n "$advice" ] && config_is_read_only; then
    echo "Nothing was changed: this 'git $command' writes git's config, which the sandbox keeps read-only." >&2
    echo "$advice" >&2
    exit 1
fi
if [ -n "$deletes" ] && config_is_read_only; then
    # Git deletes the branch, then complains that it can't tidy the config. That reads like a failure.
    { said=$("$git" "$@" 2>&1 >&3); status=$?; } 3>&1
    printf %s "$said" | grep -v -e 'could not write config file' -e 'pdate of config-file failed' >&2
    exit $status
fi
case $command in branch | checkout | switch)
    # A branch made from a remote one would have that noted in the config.
    config_is_read_only && exec "$git" -c branch.autoSetupMerge=false "$@" ;;
esac
exec "$git" "$@"
