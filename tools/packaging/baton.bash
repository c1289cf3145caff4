# shellcheck shell=bash
# Bash completion for baton.

_baton() {
  local word=${COMP_WORDS[COMP_CWORD]} choices
  case ${COMP_WORDS[COMP_CWORD - 1]} in
    -c | --cert | --key | --import-nginx | --deploy | --rollback | --releases) choices=(-f) ;;
    -s) choices=(-W "reload reopen renew upgrade quit stop status") ;;
    --user) choices=(-u) ;;
    --symlinks) choices=(-W "inside any") ;;
    --explain | -H | --listen | --workers | -p | --port | --auth | --domain | --email) return ;;
    --proxy | --immutable | --mutable | --keep | --keep-assets) return ;;
    *)
      choices=(-f)
      if [[ $word == -* ]]; then
        choices=(-W "--listen --workers --user --spa --listing --symlinks --explain -H
          -p --port --cors --clean-urls --rule-files --strict --proxy --schema
          --hidden -q --quiet --auth --tls --http3 --cert --key --domain
          --email --deploy --immutable --mutable --keep --keep-assets --rollback --releases
          --import-nginx --version --help -c -t -T -s")
      fi
      ;;
  esac
  mapfile -t COMPREPLY < <(compgen "${choices[@]}" -- "$word")
}

complete -o filenames -F _baton baton
