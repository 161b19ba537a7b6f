//! The formats that have a name, as descriptions for the reader of `--log-format`. Where a
//! vendor's field means what one of nginx's variables means, it has that variable's name.

use super::timing::Timing;
use crate::replay::input::{Format, TimeUnit};

/// One layout of a format: what every line must have, what may follow, and what its times mean.
type Description = (&'static str, &'static str, Timing);

/// A line is read by the first that fits it.
pub(super) fn descriptions(format: Format) -> &'static [Description] {
    match format {
        Format::Haproxy => HAPROXY,
        Format::Alb => ALB,
        Format::Envoy => ENVOY,
        Format::S3 => S3,
        _ => &[],
    }
}

/// Beside a request's own line, S3 writes one for the source of a copy, and one for each object
/// of a batch.
pub(super) fn is_part_of_another(operation: &str) -> bool {
    operation.starts_with("BATCH.")
        || operation.starts_with("REST.COPY.") && operation.ends_with("_GET")
}

const IN_REQUEST_TIME: Timing = Timing::of_start(&["request_time"]);
const CLASSIC: Timing = Timing {
    whole_unit: TimeUnit::S,
    ..Timing::of_start(&["request_time", "target_time", "response_time"])
};

const HAPROXY: &[Description] = &[
    // `option httplog` and `httpslog`. `$more` holds the captured cookies and headers, in which
    // HAProxy encodes quotes.
    (
        "$remote_addr:$remote_port [$time_local] $frontend $backend/$server $timers $status \
         $bytes_sent $more \"$request\"",
        "",
        Timing::of_start(&["timers"]),
    ),
    // `option httplog clf`. The port tells it from a web server's line with words in front.
    (
        "$remote_addr - - [$time_local] \"$request\" $status $bytes_sent \"$http_referer\" \
         \"$http_user_agent\" $remote_port",
        "",
        Timing::of_start(&[]),
    ),
    // `option tcplog`, where a connection counts as a request.
    (
        "$remote_addr:$remote_port [$time_local] $frontend $backend/$server \
         $queue_time/$connect_time/$request_time $bytes_sent",
        "",
        IN_REQUEST_TIME,
    ),
];

const ALB: &[Description] = &[
    (
        "$type $time_iso8601 $elb $remote_addr:$remote_port $target $request_time $target_time \
         $response_time $status $target_status $request_length $bytes_sent \"$request\"",
        " \"$http_user_agent\" $ssl_cipher $ssl_protocol $target_group_arn \"$trace_id\" \
         \"$domain_name\" \"$chosen_cert_arn\" $matched_rule_priority $request_creation_time \
         \"$actions_executed\"",
        Timing {
            logs_the_end: true,
            start: Some("request_creation_time"),
            ..CLASSIC
        },
    ),
    // A Classic Load Balancer writes no type.
    (
        "$time_iso8601 $elb $remote_addr:$remote_port $target $request_time $target_time \
         $response_time $status $target_status $request_length $bytes_sent \"$request\"",
        " \"$http_user_agent\" $ssl_cipher $ssl_protocol",
        CLASSIC,
    ),
];

const ENVOY: &[Description] = &[
    // Envoy's own default has no peer, so the client is in X-Forwarded-For alone.
    (
        "[$time_iso8601] \"$request\" $status $response_flags $request_length $bytes_sent \
         $request_time $service_time \"$http_x_forwarded_for\"",
        " \"$http_user_agent\" \"$request_id\" \"$host\" \"$upstream_host\"",
        IN_REQUEST_TIME,
    ),
    // Istio's, which ends with the peer.
    (
        "[$time_iso8601] \"$request\" $status $response_flags $details\" $request_length $bytes_sent \
         $request_time $service_time \"$http_x_forwarded_for\" \"$http_user_agent\" \"$request_id\" \
         \"$host\" \"$upstream_host\" $cluster $source $destination $remote_addr ",
        "",
        IN_REQUEST_TIME,
    ),
    // Older versions of Istio have two quoted details.
    (
        "[$time_iso8601] \"$request\" $status $response_flags \"$mixer_status\" \"$details\" $request_length \
         $bytes_sent $request_time $service_time \"$http_x_forwarded_for\" \"$http_user_agent\" \
         \"$request_id\" \"$host\" \"$upstream_host\" $cluster $source $destination $remote_addr ",
        "",
        IN_REQUEST_TIME,
    ),
];

const S3: &[Description] = &[
    (
        "$bucket_owner $bucket [$time_local] $remote_addr $remote_user $request_id $operation \
         $s3_key \"$request\"",
        " $status $error_code $bytes_sent $object_size $total_time $turn_around_time \
         \"$http_referer\" \"$http_user_agent\"",
        Timing::of_start(&["total_time"]),
    ),
    // Some lines have a bare dash for the request.
    (
        "$bucket_owner $bucket [$time_local] $remote_addr $remote_user $request_id $operation \
         $s3_key - $status",
        "",
        Timing::of_start(&[]),
    ),
];
