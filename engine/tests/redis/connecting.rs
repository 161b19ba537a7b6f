//! Passwords, TLS, prefixes, and what start-up refuses or warns of.

use crate::{
    by_name, eventually, node, patient, remaining,
    servers::{Redis, free_port},
};
use ringlimit::{
    Caller,
    redis::{Counting, OnOutage},
    store::StoreErrorKind::{Invalid, Unavailable},
};
use std::{fs, path::Path, process::Command};

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_password_reaches_every_master_and_no_message() {
    let redis = Redis::cluster();
    let (_, row) = include_str!("../../../docs/fleet.md")
        .split_once("| ACL | `")
        .unwrap();
    let rules = row.split_once('`').unwrap().0.replace('\\', "");
    // Redis 6.2 counts all of CLUSTER as dangerous, and later versions do not.
    let as_in_6_2 = rules.split(' ').flat_map(|rule| match rule {
        "-@dangerous" => vec![rule, "-cluster"],
        _ => vec![rule],
    });
    let user = ["ACL", "SETUSER", "api", "on", ">s3cr@t"].into_iter();
    redis.cli(&Vec::from_iter(user.chain(as_in_6_2)));
    redis.cli(&["ACL", "SETUSER", "default", "off"]);
    let url = |login: &str| redis.url().replace("//", &format!("//{login}"));
    let without = patient(&url("")).connect().await.unwrap_err().to_string();
    assert!(without.contains("it wants a password"), "{without}");
    for wrong in [url(""), url("api:s3cr@"), url("api:s3cr/t@")] {
        let builder = patient(&wrong).join_later(true);
        let said = format!(
            "{builder:?} {}",
            builder.clone().connect().await.unwrap_err()
        );
        assert!(!said.contains("s3cr"), "{said}");
    }
    let store = patient(&url("api:s3cr%40t@")).connect().await.unwrap();
    for name in ["a", "b", "c", "d", "e", "f"] {
        store.add_key(name, name).await.unwrap();
        assert_eq!(remaining(&store, name).await, Some(119));
    }
    store.ping().await.unwrap();
    assert_eq!(store.warnings().await, [""; 0], "it may not read settings");
}

/// The paths of a new certificate for this name, which vouches for itself, and of its key.
fn certify(folder: &Path, name: &str) -> [String; 2] {
    let paths = ["cert.pem", "key.pem"].map(|file| folder.join(file).display().to_string());
    let [certificate, key] = &paths;
    let made = Command::new("openssl")
        .args(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
                .split(' '),
        )
        .args(["-addext", &format!("subjectAltName={name}")])
        .args(["-addext", "basicConstraints=CA:FALSE"])
        .args(["-out", certificate, "-keyout", key])
        .output();
    assert!(made.expect("needs openssl").status.success());
    paths
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_cluster_that_announces_addresses_is_checked_against_the_name_in_the_url() {
    let folder = tempfile::tempdir().unwrap();
    let [certificate, key] = &certify(folder.path(), "DNS:localhost");
    let [port, bus] = [(); 2].map(|()| free_port().to_string());
    let settings = format!(
        "--cluster-enabled yes --cluster-port {bus} --cluster-announce-ip 127.0.0.1 \
         --tls-cluster yes --tls-auth-clients no --tls-port {port} --tls-key-file {key} \
         --tls-cert-file {certificate} --tls-ca-cert-file {certificate}"
    );
    let redis = Redis::with(&Vec::from_iter(settings.split(' ')));
    redis.cli(&["CLUSTER", "ADDSLOTSRANGE", "0", "16383"]);
    redis.wait_for_cluster();

    let connect = async |host| {
        let builder = patient(&format!("rediss://{host}:{port}")).join_later(true);
        builder
            .root_certificates(&fs::read(certificate).unwrap())
            .connect()
            .await
    };
    assert!(connect("127.0.0.1").await.is_err(), "it has another name");
    let store = connect("localhost").await.unwrap();
    store.add_key("acme", "key").await.unwrap();
    assert_eq!(remaining(&store, "key").await, Some(119));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn tls_checks_the_server_and_shows_a_client_certificate() {
    let folder = tempfile::tempdir().unwrap();
    let paths = certify(folder.path(), "IP:127.0.0.1");
    let [certificate, key] = paths.each_ref().map(String::as_str);
    let port = free_port().to_string();
    let mut settings = vec!["--tls-port", &port, "--tls-key-file", key];
    settings.extend([
        "--tls-cert-file",
        certificate,
        "--tls-ca-cert-file",
        certificate,
    ]);
    let _redis = Redis::with(&settings);
    let [certificate, key] = [certificate, key].map(|path| fs::read(path).unwrap());

    let builder = patient(&format!("rediss://127.0.0.1:{port}"));
    let builder = builder.client_certificate(&certificate, &key);
    assert!(
        builder.clone().connect().await.is_err(),
        "no one vouches for it"
    );
    let store = builder
        .root_certificates(&certificate)
        .connect()
        .await
        .unwrap();
    store.add_key("acme", "key").await.unwrap();
    assert_eq!(remaining(&store, "key").await, Some(119));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn start_up_warns_of_settings_that_lose_data() {
    let redis = Redis::single();
    let store = node(&redis).await;
    for (setting, value, expected) in [
        (
            "maxmemory-policy",
            "allkeys-lru",
            &["appendonly off", "evict accounts"][..],
        ),
        (
            "maxmemory-policy",
            "volatile-lru",
            &["appendonly off", "evict windows"],
        ),
        ("maxmemory-policy", "noeviction", &["appendonly off"]),
        ("appendonly", "yes", &["appendfsync everysec"]),
        ("appendfsync", "always", &[]),
    ] {
        redis.cli(&["CONFIG", "SET", setting, value]);
        let warnings = store.warnings().await;
        assert_eq!(warnings.len(), expected.len(), "{warnings:?}");
        let mut pairs = warnings.iter().zip(expected);
        assert!(
            pairs.all(|(said, part)| said.contains(part)),
            "{warnings:?}"
        );
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn prefixes_share_nothing_and_a_newer_format_is_refused() {
    let redis = Redis::single();
    node(&redis).await.add_key("acme", "key").await.unwrap();
    let under = async |prefix| patient(&redis.url()).prefix(prefix).connect().await;
    assert_eq!(
        remaining(&under("staging").await.unwrap(), "key").await,
        None
    );
    assert_eq!(under("{a}").await.unwrap_err().kind(), Invalid);
    redis.cli(&["SET", "staging:format", "3"]);
    let error = under("staging").await.unwrap_err();
    assert_eq!(error.kind(), Unavailable);
    assert!(error.to_string().contains("newer"), "{error}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs redis-server"]
async fn a_store_that_starts_in_an_outage_follows_its_mode_and_then_joins() {
    for mut redis in [Redis::single(), Redis::cluster()] {
        redis.stop();
        assert!(patient(&redis.url()).connect().await.is_err());
        let builder = patient(&redis.url()).join_later(true);
        let refusing = builder.clone().connect().await.unwrap();
        let builder = builder.counting(Counting::LocalFirst);
        let local = builder.on_outage(OnOutage::Local).connect().await.unwrap();
        let ask = async |store| by_name(store, Caller::named("acme"), None).await;
        assert_eq!(ask(&refusing).await.unwrap_err().kind(), Unavailable);
        assert!(ask(&local).await.unwrap().is_admitted());
        assert!(!local.has_joined());

        redis.start();
        eventually(async || refusing.add_key("acme", "key").await).await;
        eventually(async || local.status("acme").await).await;
        assert!(ask(&local).await.unwrap().is_admitted());
        local.flush().await.unwrap();
        assert_eq!(remaining(&refusing, "key").await, Some(118));
    }
}
