# Compares a job's status with the site's journal, and adds to that. It needs caution.sh.
# The step that calls it defines:
#   jf_journal, jf_heading    the path of the job's entry, and the first line of the new one
#   jf_known, jf_forgotten    the tokens that the status knows, and the last serial that is too old for them
#   jf_apart                  set if the entries of other lineages do not matter
#   jf_must_exist             set if the job may go on only from an entry of its own
#   jf_entry                  prints the new entry

# jf_read_heading FILE: sets jf_old to an entry's first line, and jf_serial, jf_head and jf_writer to its words.
jf_read_heading() {
    jf_old=$(jf_show "$1" 400)
    jf_old=${jf_old%%'
'*}
    jf_serial=${jf_old%% *} jf_head=${jf_old#* }
    jf_writer=${jf_head#* }
    jf_head=${jf_head%% *} jf_writer=${jf_writer%% *}
}

# jf_look: succeeds if the journal has nothing that the status lacks. Otherwise it prints `found`, the time,
# and for each entry a NUL, its name, the last beat of its writer, and its text.
jf_look() {
    jf_old=''
    if [ -e "$jf_journal" ]; then
        jf_read_heading "$jf_journal"
        case " $jf_known " in *" ${jf_head:-?} "*) return 0 ;; esac
        [ "$jf_serial" -le "$jf_forgotten" ] 2>/dev/null && return 0
        set -- "$jf_journal"
    else
        set -- "${jf_journal%/*}"/*
        [ -e "$1" ] && [ ! "$jf_apart" ] || set --
        [ $# != 0 ] || [ "$jf_must_exist" ] || return 0
    fi
    echo found
    date +%s
    for jf_file; do
        jf_read_heading "$jf_file"
        jf_beat=$(jf_show "${jf_journal%/*/*/*/*}/backends/${jf_writer##*/}" 40) || jf_beat=gone
        printf '\0%s\n%s\n' "${jf_file##*/}" "$jf_beat"
        jf_show "$jf_file" 1048576
    done | head -c 1048576
    return 1
}

# jf_note: puts the new entry in place of the one whose first line is in jf_old, unless they are the same.
jf_note() {
    [ "$jf_old" != "$jf_heading" ] || return 0
    # shellcheck disable=SC2174
    [ -d "${jf_journal%/*}" ] || mkdir -p -m700 "${jf_journal%/*}" || return
    jf_new=${jf_journal%/*}/.new.$$
    { [ ! -e "$jf_new" ] && jf_entry >"$jf_new" && mv -f "$jf_new" "$jf_journal"; } || { rm -rf "$jf_new"; false; }
}

# jf_note_final: writes an entry outside a submission, unless the job has been submitted again meanwhile.
jf_note_final() {
    umask go-w
    jf_read_heading "$jf_journal"
    case " $jf_known " in *" $jf_head "*) ;; *) [ -z "$jf_old" ] || return 0 ;; esac
    jf_old=''
    jf_note
}

# jf_strike ENTRY [FOLDER_NAME]: removes an entry. With a name, it does so only if the entry is for that folder.
jf_strike() {
    [ -e "$1" ] || return 0
    jf_read_heading "$1"
    [ "${jf_old##* }" = "${2:-${jf_old##* }}" ] || return 0
    rm -rf "$1" || return
    rmdir "${1%/*}" 2>/dev/null || true
}

# jf_strike_older ENTRY SERIAL: removes an entry that is from before that submission.
jf_strike_older() {
    jf_read_heading "$1"
    ! [ "$jf_serial" -lt "$2" ] 2>/dev/null || jf_strike "$1"
}
