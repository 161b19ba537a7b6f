//! The formats that have a name, as descriptions for the reader of `--log-format`. Where a
//! vendor's field means what one of nginx's variables means, it has that variable's name.

use crate::replay::input::Format;

/// One layout of a format.
pub(super) struct Description {
    /// What every line must have.
    pub(super) head: &'static str,
    /// What may follow, for `--field`.
    pub(super) tail: &'static str,
    /// Syslog or a container's runtime may have put words before each line.
    pub(super) is_prefixed: bool,
}

/// A line is read by the first that fits it.
pub(super) fn descriptions(format: Format) -> Vec<Description> {
    let (layouts, is_prefixed): (&[(&str, &str)], bool) = match format {
        Format::Haproxy => (HAPROXY, true),
        Format::Alb => (ALB, false),
        Format::Envoy => (ENVOY, true),
        Format::S3 => (S3, false),
        _ => (&[], false),
    };
    let describe = |&(head, tail)| Description {
        head,
        tail,
        is_prefixed,
    };
    layouts.iter().map(describe).collect()
}

const HAPROXY: &[(&str, &str)] = &[
    // `option httplog` and `httpslog`. `$more` holds the captured cookies and headers, in which
    // HAProxy encodes quotes.
    (
        "$remote_addr:$remote_port [$time_local] $frontend $backend/$server $timers $status \
         $bytes_sent $more \"$request\"",
        "",
    ),
    // `option httplog clf`. The port tells it from a web server's line with words in front.
    (
        "$remote_addr - - [$time_local] \"$request\" $status $bytes_sent \"$http_referer\" \
         \"$http_user_agent\" $remote_port",
        "",
    ),
    // `option tcplog`, where a connection counts as a request.
    (
        "$remote_addr:$remote_port [$time_local] $frontend $backend/$server \
         $queue_time/$connect_time/$request_time $bytes_sent",
        "",
    ),
];

const ALB: &[(&str, &str)] = &[
    (
        "$type $time_iso8601 $elb $remote_addr:$remote_port $target $request_time $target_time \
         $response_time $status $target_status $request_length $bytes_sent \"$request\"",
        " \"$http_user_agent\" $ssl_cipher $ssl_protocol $target_group_arn \"$trace_id\" \
         \"$domain_name\" \"$chosen_cert_arn\" $matched_rule_priority $request_creation_time \
         \"$actions_executed\"",
    ),
    // A Classic Load Balancer writes no type.
    (
        "$time_iso8601 $elb $remote_addr:$remote_port $target $request_time $target_time \
         $response_time $status $target_status $request_length $bytes_sent \"$request\"",
        " \"$http_user_agent\" $ssl_cipher $ssl_protocol",
    ),
];

const ENVOY: &[(&str, &str)] = &[
    // Envoy's own default has no peer, so the client is in X-Forwarded-For alone.
    (
        "[$time_iso8601] \"$request\" $status $response_flags $request_length $bytes_sent \
         $request_time $service_time \"$http_x_forwarded_for\"",
        " \"$http_user_agent\" \"$request_id\" \"$host\" \"$upstream_host\"",
    ),
    // Istio's, which ends with the peer.
    (
        "[$time_iso8601] \"$request\" $status $response_flags $details\" $request_length $bytes_sent \
         $request_time $service_time \"$http_x_forwarded_for\" \"$http_user_agent\" \"$request_id\" \
         \"$host\" \"$upstream_host\" $cluster $source $destination $remote_addr ",
        "",
    ),
    // Older versions of Istio have two quoted details.
    (
        "[$time_iso8601] \"$request\" $status $response_flags \"$mixer_status\" \"$details\" $request_length \
         $bytes_sent $request_time $service_time \"$http_x_forwarded_for\" \"$http_user_agent\" \
         \"$request_id\" \"$host\" \"$upstream_host\" $cluster $source $destination $remote_addr ",
        "",
    ),
];

const S3: &[(&str, &str)] = &[
    (
        "$bucket_owner $bucket [$time_local] $remote_addr $remote_user $request_id $operation \
         $s3_key \"$request\"",
        " $status $error_code $bytes_sent $object_size $total_time $turn_around_time \
         \"$http_referer\" \"$http_user_agent\"",
    ),
    // The source of a copy, and each object of a batch, has a line with a dash for the request.
    (
        "$bucket_owner $bucket [$time_local] $remote_addr $remote_user $request_id $operation \
         $s3_key - $status",
        "",
    ),
];
