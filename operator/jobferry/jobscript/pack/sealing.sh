# A packed task starts by making POSITION/stdout exclusively, so a folder of that name keeps it from starting.
# jf_seal_tasks POSITION...: in a batch's folder, prints `R POSITION` for each task that is sealed, and
# `S POSITION` for each that has started. It prints nothing for one that it could not seal.
jf_seal_tasks() {
    jf_paths=''
    for jf_task; do [ -h "$jf_task" ] || jf_paths="$jf_paths $jf_task/stdout"; done
    # shellcheck disable=SC2086 # Only digits and a fixed name.
    mkdir -p $jf_paths 2>/dev/null
    for jf_task; do
        jf_refresh "$jf_task"
        if [ -d "$jf_task/stdout" ] && [ ! -h "$jf_task" ]; then
            echo "R $jf_task"
        elif [ -e "$jf_task/stdout" ] || [ -h "$jf_task/stdout" ] || [ -h "$jf_task" ]; then
            echo "S $jf_task"
        fi
    done
}
