# Prepares the container of a job with spec.container. It runs in the working folder, just before the command.

# jf_put_file PATH MODE TEXT
jf_put_file() {
    { mkdir -p "./${1%/*}" && rm -f "./$1" && printf %s "$3" >"./$1" && chmod "$2" "./$1"; } ||
        jf_fail 255 "cannot write the file $1"
}

# jf_have_source SOURCE PART: the source must exist, and a missing part of it is made.
jf_have_source() {
    [ -e "$1" ] || jf_fail 255 "there is no $1 to mount"
    [ -e "$1/$2" ] || [ -z "$2" ] || mkdir -p "$1/$2" || jf_fail 255 "cannot make the folder $1/$2"
}

# jf_image_folder PROGRAM FILE: prints the WORKDIR of an image, which Apptainer stores but does not heed.
jf_image_folder() {
    for jf_part in $("$1" sif list "$2" | awk '/JSON/ { print $1 }'); do
        "$1" sif dump "$jf_part" "$2" | sed -n 's/.*[{,]"WorkingDir":"\(\/[^"]*\)".*/\1/p'
    done 2>/dev/null | grep -m 1 . || echo /
} 2>/dev/null

# jf_link_inside TARGET LINK: Apptainer mounts no file in /dev, so a script that it runs makes a link there.
jf_link_inside() { printf 'ln -s %s %s 2>/dev/null || :\n' "$1" "$2" >>"$JOBFERRY_SCRATCH/links.sh"; }

# Through a pipe, since `>/dev/stderr` would empty a file. job.sh waits until the pipe has gone.
jf_merge_streams() {
    jf_pipe=$JOBFERRY_SCRATCH/output.pipe
    mkfifo -m 600 "$jf_pipe" || jf_fail 255 "cannot make a pipe in $JOBFERRY_SCRATCH"
    (
        trap '' HUP INT QUIT TERM USR1 USR2 XCPU
        { cat <"$jf_pipe"; rm -f "$jf_pipe"; } &
        jf_note_growth "${jf_errors%/*}" >>"${jf_errors%/*}/times" 2>/dev/null &
    )
    exec >"$jf_pipe" 2>&1
}

# jf_note_growth FOLDER: prints the time and the log's size when that has changed. It slows after a minute.
jf_note_growth() {
    jf_noted=0 jf_looks=0
    while sleep $((jf_looks < 60 ? 1 : 5)) && [ -p "$jf_pipe" ]; do
        jf_size=$(wc -c <"$1/stdout") jf_looks=$((jf_looks + 1))
        [ "$jf_size" = "$jf_noted" ] || echo "$(date +%s) $jf_size"
        jf_noted=$jf_size
    done
}

mkdir -p "$JOBFERRY_SCRATCH/root" "$JOBFERRY_SCRATCH/volumes" && true >"$JOBFERRY_SCRATCH/links.sh" ||
    jf_fail 255 "cannot write in $JOBFERRY_SCRATCH"
# The scheduler says in these which GPUs are the job's.
for jf_name in CUDA_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES JOBFERRY_CPUS JOBFERRY_MEMORY_MB; do
    eval "[ -z \"\${$jf_name+set}\" ] || export APPTAINERENV_$jf_name=\"\$$jf_name\" SINGULARITYENV_$jf_name=\"\$$jf_name\""
done
