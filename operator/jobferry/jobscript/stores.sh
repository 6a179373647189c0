# HTTP, S3 and Swift through curl. URLs and credentials reach it in a file, never on its command line.
# $jf_keys followed by a key's name is a file with that value of the transfer's Secret.

jf_key() { [ -z "$jf_keys" ] || [ ! -f "$jf_keys$1" ] || tr -d '\r\n' <"$jf_keys$1"; }
jf_hex() { od -An -v -tx1 | tr -d ' \n'; }
jf_sha256() { sha256sum | cut -c 1-64; }

# All but letters, digits, -._~ and the bytes whose hex digits match $2.
jf_encode() {
    printf %s "$1" | od -An -v -tx1 | LC_ALL=C awk -v more="${2:-none}" '
        BEGIN { for (n = 33; n < 127; n++) chars[sprintf("%02x", n)] = sprintf("%c", n) }
        { for (n = 1; n <= NF; n++) printf "%s", (chars[$n] ~ /[A-Za-z0-9._~-]/ || $n == more ? chars[$n] : "%" toupper($n)) }'
}
jf_decode() {
    printf %b "$(printf '%s\n' "$1" | LC_ALL=C awk '{
        gsub(/\\/, "%5C"); gsub(/[+]/, " "); count = split($0, parts, "%"); printf "%s", parts[1]
        for (n = 2; n <= count; n++) {
            high = index("0123456789abcdef", tolower(substr(parts[n], 1, 1))) - 1
            low = index("0123456789abcdef", tolower(substr(parts[n], 2, 1))) - 1
            printf "\\0%03o%s", high * 16 + low, substr(parts[n], 3)
        }
    }')"
}
jf_option() { printf '%s = "%s"\n' "$1" "$(printf %s "$2" | tr -d '\r\n' | sed 's/[\\"]/\\&/g')"; }
jf_header() { tr -d '\r' <"$jf_tmp/headers" | awk -v name="$1:" 'tolower($1) == name { value = $2 } END { print value }'; }
jf_elements() { tr '<' '\n' <"$jf_tmp/body" | sed -n "s/^$1>//p"; }

# jf_send OPTIONS METHOD ARGUMENT...: the function OPTIONS prints curl's options for each try.
# It reads the output of $jf_feed, writes to $jf_into, and leaves the cause of a failure in $jf_why.
jf_feed=:
jf_send() {
    jf_options=$1 jf_method=$2
    shift 2
    command -v curl >/dev/null || { jf_why='curl is not installed there'; return 1; }
    for jf_pause in $jf_pauses ''; do
        jf_settings=$($jf_options)
        printf '%s\n' "$jf_settings" >"$jf_tmp/options" || { jf_why="cannot write in $jf_tmp"; return 1; }
        jf_http=$($jf_feed | curl -q -sS -g --path-as-is -K "$jf_tmp/options" -X "$jf_method" \
            --proto =http,https --proto-redir =http,https --connect-timeout 30 -Y 1 -y 300 \
            -D "$jf_tmp/headers" -o "${jf_into:-$jf_tmp/body}" -w '%{http_code}' "$@" 2>"$jf_tmp/errors")
        jf_outcome=$?.$jf_http
        case $jf_outcome in
        0.2??) return 0 ;;
        0.*) jf_why="HTTP $jf_http $(head -c 2000 "${jf_into:-$jf_tmp/body}" | sed -n 's/.*<Code>\([A-Za-z]*\)<.*/\1/p')" ;;
        *) jf_why=$(head -n 1 "$jf_tmp/errors") ;;
        esac
        # Another try helps only with the network, or with a server that is busy or broken.
        case $jf_outcome in 0.501) return 1 ;; 0.408 | 0.429 | 0.5??) ;; [0-4].* | 23.* | 26.* | 47.* | 60.*) return 1 ;; esac
        [ -z "$jf_pause" ] || sleep "$jf_pause"
    done
    return 1
}

# Each store has STORE_get URL, STORE_head URL and STORE_put URL FILE. For folders, STORE_list URL prints
# encoded names, and fails if it cannot print them all. On S3 and Swift, a put stores $jf_tag with the file,
# and sends $jf_condition as a header, where those are set.
jf_tag='' jf_condition=''
# jf_read_tag: sets jf_owner to the tag in the answer to a HEAD. A tag is NAME:ID-RUN.INDEX.
jf_read_tag() { jf_owner=$(jf_header x-amz-meta-jobferry-task)$(jf_header x-object-meta-jobferry-task); }

jf_http_options() {
    jf_option url "$jf_url"
    [ -z "$(jf_key username)" ] || jf_option user "$(jf_key username):$(jf_key password)"
    [ -z "$(jf_key token)" ] || jf_option header "Authorization: Bearer $(jf_key token)"
}
jf_http_get() { jf_url=$1 && jf_send jf_http_options GET -L; }
jf_http_head() { jf_url=$1 && jf_send jf_http_options HEAD -I -L; }
jf_http_put() { jf_url=$1 && jf_send jf_http_options PUT -T "$2"; }

# The parts of a large file are cut from it as they are sent.
jf_plan_parts() {
    jf_size=$(($(wc -c <"$1"))) jf_part_mib=$(jf_key PART_SIZE_MIB) jf_whole=$1
    case $jf_part_mib in '' | 0* | *[!0-9]*) jf_part_mib=1024 ;; esac
    jf_parts=$(((jf_size + jf_part_mib * 1048576 - 1) / (jf_part_mib * 1048576)))
}
jf_cut_part() { dd if="$jf_whole" bs=1048576 skip=$(((jf_part - 1) * jf_part_mib)) count="$jf_part_mib" 2>/dev/null; }
jf_send_part() {
    jf_length=$((jf_part < jf_parts ? jf_part_mib * 1048576 : jf_size - (jf_parts - 1) * jf_part_mib * 1048576))
    jf_feed=jf_cut_part
    "$@" -T - -H "Content-Length: $jf_length" -H Transfer-Encoding:
    set -- $?
    jf_feed=:
    return "$1"
}

# curl signs uploads for S3 only from 7.87 on, and openssl would take the key on its command line.
jf_bytes() {
    jf_rest=$1 jf_escapes=''
    while [ "$jf_rest" ]; do
        jf_byte=$((0x${jf_rest%"${jf_rest#??}"} ^ $2)) jf_rest=${jf_rest#??}
        jf_escapes=$jf_escapes\\$((jf_byte / 64))$((jf_byte / 8 % 8))$((jf_byte % 8))
    done
    # shellcheck disable=SC2059 # Only octal escapes.
    printf "$jf_escapes"
}
jf_hmac() {
    jf_block=$1
    [ ${#jf_block} -le 128 ] || jf_block=$(jf_bytes "$1" 0 | jf_sha256)
    while [ ${#jf_block} -lt 128 ]; do jf_block=${jf_block}00; done
    jf_inner=$({ jf_bytes "$jf_block" 54; printf %s "$2"; } | jf_sha256)
    { jf_bytes "$jf_block" 92; jf_bytes "$jf_inner" 0; } | jf_sha256
}
jf_s3_options() {
    jf_endpoint=$(jf_key AWS_ENDPOINT_URL)
    jf_endpoint=${jf_endpoint:-https://s3.${jf_region:-us-east-1}.amazonaws.com}
    jf_address=${jf_endpoint%/}/$(jf_encode "$jf_object" 2f)
    jf_option url "$jf_address${jf_query:+?$jf_query}"
    [ "$(jf_key AWS_ACCESS_KEY_ID)" ] || return 0
    jf_address=${jf_address#*://} jf_now=$(date -u +%Y%m%dT%H%M%SZ) jf_session=$(jf_key AWS_SESSION_TOKEN)
    jf_scope=${jf_now%T*}/${jf_region:-us-east-1}/s3/aws4_request
    set -- "host:${jf_address%%/*}" x-amz-content-sha256:UNSIGNED-PAYLOAD "x-amz-date:$jf_now"
    [ -z "$jf_session" ] || set -- "$@" "x-amz-security-token:$jf_session"
    case $jf_method.$jf_query in PUT. | POST.uploads=)
        [ -z "$jf_tag" ] || set -- "$1" "$2" "$3" "x-amz-meta-jobferry-task:$jf_tag" ${4:+"$4"} ;;
    esac
    jf_signed=''
    for jf_line; do
        jf_option header "$jf_line"
        jf_signed=${jf_signed:+$jf_signed;}${jf_line%%:*}
    done
    jf_digest=$({
        printf '%s\n' "$jf_method" "/${jf_address#*/}" "$jf_query" "$@" '' "$jf_signed"
        printf UNSIGNED-PAYLOAD
    } | jf_sha256)
    jf_mac=$({ printf AWS4; jf_key AWS_SECRET_ACCESS_KEY; } | jf_hex)
    for jf_line in "${jf_now%T*}" "${jf_region:-us-east-1}" s3 aws4_request \
        "$(printf '%s\n' AWS4-HMAC-SHA256 "$jf_now" "$jf_scope" "$jf_digest")"; do
        jf_mac=$(jf_hmac "$jf_mac" "$jf_line")
    done
    jf_option header "Authorization: AWS4-HMAC-SHA256 Credential=$(jf_key AWS_ACCESS_KEY_ID)/$jf_scope, \
SignedHeaders=$jf_signed, Signature=$jf_mac"
}
jf_region_of=''
# jf_s3 BUCKET/KEY QUERY METHOD ARGUMENT...; the query's names are in alphabetical order.
jf_s3() {
    jf_object=$1 jf_query=$2
    shift 2
    # The region that the store names for a bucket holds until another bucket or Secret is used.
    if [ "$jf_region_of" != "$jf_keys/${jf_object%%/*}" ]; then
        jf_region_of=$jf_keys/${jf_object%%/*} jf_region=$(jf_key AWS_REGION)
        jf_region=${jf_region:-$(jf_key AWS_DEFAULT_REGION)}
    fi
    jf_http=''
    jf_send jf_s3_options "$@" && return
    # Only the region's name is taken from a redirect, so that no credentials go to a host that it names.
    case $jf_http in 301 | 307 | 400) jf_named=$(jf_header x-amz-bucket-region) ;; *) return 1 ;; esac
    case $jf_named in '' | *[!A-Za-z0-9-]* | "${jf_region:-us-east-1}") return 1 ;; esac
    jf_region=$jf_named
    jf_send jf_s3_options "$@" && return
    jf_why="${jf_why% } (the bucket is in the region $jf_region)"
    return 1
}
jf_s3_get() { jf_s3 "${1#s3://}" '' GET; }
jf_s3_head() { jf_s3 "${1#s3://}" '' HEAD -I; }
jf_s3_put() {
    set -- "${1#s3://}" "$2"
    jf_plan_parts "$2"
    [ $jf_parts -gt 1 ] || { jf_s3 "$1" '' PUT -T "$2" ${jf_condition:+-H "$jf_condition"}; return; }
    jf_s3 "$1" uploads= POST -H 'Content-Length: 0' || return
    jf_upload=uploadId=$(jf_encode "$(jf_elements UploadId)") jf_part=1 jf_tags=''
    while [ $jf_part -le $jf_parts ] && jf_send_part jf_s3 "$1" "partNumber=$jf_part&$jf_upload" PUT; do
        jf_tags="$jf_tags<Part><PartNumber>$jf_part</PartNumber><ETag>$(jf_header etag)</ETag></Part>"
        jf_part=$((jf_part + 1))
    done
    printf '<CompleteMultipartUpload>%s</CompleteMultipartUpload>' "$jf_tags" >"$jf_tmp/parts"
    if [ $jf_part -gt $jf_parts ] && jf_s3 "$1" "$jf_upload" POST -T "$jf_tmp/parts" ${jf_condition:+-H "$jf_condition"}; then
        # S3 can answer 200 and then report an error.
        jf_why=$(jf_elements Code)
        [ "$jf_why" ] || return 0
    fi
    (jf_pauses='' && jf_s3 "$1" "$jf_upload" DELETE)
    return 1
}
jf_s3_list() {
    set -- "${1#s3://}"
    jf_after=''
    while :; do
        jf_s3 "${1%%/*}" "encoding-type=url&list-type=2&prefix=$(jf_encode "${1#*/}")$jf_after" GET || return
        jf_elements Key || return
        [ "$(jf_elements IsTruncated)" = true ] || return 0
        jf_after="&start-after=$(jf_encode "$(jf_decode "$(jf_elements Key | tail -n 1)")")"
    done
}

jf_swift_login_options() {
    if [ "$(jf_key OS_AUTH_URL)" ]; then
        jf_option url "$(jf_key OS_AUTH_URL | sed 's,/*$,,; s,/v3$,,')/v3/auth/tokens?nocatalog"
        jf_option header 'Content-Type: application/json'
        jf_option data "$(printf '{"auth":{"identity":{"methods":["%s"],"%s":{"id":"%s","secret":"%s"}}}}' \
            application_credential application_credential "$(jf_key OS_APPLICATION_CREDENTIAL_ID)" \
            "$(jf_key OS_APPLICATION_CREDENTIAL_SECRET | sed 's/[\\"]/\\&/g')")"
    else
        jf_option url "$(jf_key ST_AUTH)"
        jf_option header "X-Auth-User: $(jf_key ST_USER)"
        jf_option header "X-Auth-Key: $(jf_key ST_KEY)"
    fi
}
jf_swift_login() {
    jf_storage=$(jf_key OS_STORAGE_URL) jf_token=$(jf_key OS_AUTH_TOKEN) jf_logged_in=''
    if [ "$(jf_key OS_AUTH_URL)$(jf_key ST_AUTH)" ]; then
        jf_method=GET
        [ -z "$(jf_key OS_AUTH_URL)" ] || jf_method=POST
        set -- "$jf_into" "$jf_feed"
        jf_into='' jf_feed=:
        jf_send jf_swift_login_options "$jf_method"
        set -- "$@" $?
        jf_into=$1 jf_feed=$2
        [ "$3" = 0 ] || { jf_why="the login failed: $jf_why"; return 1; }
        jf_token=$(jf_header x-subject-token)
        jf_token=${jf_token:-$(jf_header x-auth-token)} jf_storage=${jf_storage:-$(jf_header x-storage-url)}
    fi
    jf_why='its Secret has neither OS_STORAGE_URL nor ST_AUTH'
    [ "$jf_storage" ] && jf_logged_in=$jf_keys.
}
jf_swift_options() {
    jf_option url "${jf_storage%/}/$(jf_encode "$jf_object" 2f)${jf_query:+?$jf_query}"
    [ -z "$jf_token" ] || jf_option header "X-Auth-Token: $jf_token"
}
jf_swift() {
    jf_object=$1 jf_query=$2
    shift 2
    [ "$jf_logged_in" = "$jf_keys." ] || jf_swift_login || return
    # A token can expire during a long transfer.
    jf_send jf_swift_options "$@" || { [ "$jf_http" = 401 ] && jf_swift_login && jf_send jf_swift_options "$@"; }
}
jf_swift_get() { jf_swift "${1#swift://}" '' GET; }
jf_swift_head() { jf_swift "${1#swift://}" '' HEAD -I; }
jf_swift_put() {
    set -- "${1#swift://}" "$2"
    jf_plan_parts "$2"
    [ $jf_parts -gt 1 ] || { jf_swift_finish "$1" '' "$2"; return; }
    jf_segments=${1%%/*}_segments/$(printf %s "$1" | jf_sha256)/$(date +%s).$$ jf_part=1 jf_tags=''
    jf_swift "${1%%/*}_segments" '' PUT -H 'Content-Length: 0' || return
    while [ $jf_part -le $jf_parts ]; do
        jf_send_part jf_swift "$jf_segments/$jf_part" '' PUT || return
        jf_tags="$jf_tags,{\"path\":\"/$jf_segments/$jf_part\",\"size_bytes\":$jf_length}"
        jf_part=$((jf_part + 1))
    done
    printf '[%s]' "${jf_tags#,}" >"$jf_tmp/parts"
    jf_swift_finish "$1" multipart-manifest=put "$jf_tmp/parts"
}
jf_swift_finish() {
    jf_swift "$1" "$2" PUT -T "$3" ${jf_tag:+-H "X-Object-Meta-Jobferry-Task: $jf_tag"} ${jf_condition:+-H "$jf_condition"}
}
# A plain listing cannot show a line break in a name, nor that an object only marks a folder.
jf_swift_names() {
    LC_ALL=C awk -v RS='<' '
        BEGIN { for (n = 1; n < 256; n++) codes[sprintf("%c", n)] = sprintf("%%%02X", n) }
        /^name>/ { name = ""; for (n = 6; n <= length($0); n++) name = name codes[substr($0, n, 1)] }
        /^bytes>/ { empty = $0 == "bytes>0" }
        /^content_type>/ { folder = $0 ~ /^content_type>application\/(x-)?directory/ }
        /^\/object>/ {
            gsub(/%26%6C%74%3B/, "%3C", name); gsub(/%26%67%74%3B/, "%3E", name)
            gsub(/%26%71%75%6F%74%3B/, "%22", name); gsub(/%26%61%70%6F%73%3B/, "%27", name)
            gsub(/%26%61%6D%70%3B/, "%26", name)
            print name, (empty && folder ? "folder" : "file")
        }' "$jf_tmp/body"
}
jf_swift_list() {
    set -- "${1#swift://}"
    jf_after=''
    while :; do
        true >"$jf_tmp/body"
        jf_swift "${1%%/*}" "format=xml&marker=$jf_after&prefix=$(jf_encode "${1#*/}")" GET || return
        jf_swift_names >"$jf_tmp/page" || return
        [ -s "$jf_tmp/page" ] || return 0
        sed -n 's/ file$//p' "$jf_tmp/page" || return
        jf_after=$(sed -n '$s/ .*//p' "$jf_tmp/page")
    done
}
