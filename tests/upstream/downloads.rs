//! A download that goes wrong ends in a retry or a clear message, and leaves nothing in the store.

use rstest::rstest;

use crate::fixture::publish::{ARCH, zip};
use crate::fixture::server::{Reply, Server};
use crate::fixture::signer::Signer;
use crate::fixture::world::{FAKE, PROVIDER, World};
use crate::support::Ran;

#[test]
fn a_wrong_checksum_is_refused() {
    let (world, _, provider) = World::with_fakes(Signer::new());
    world.server.serve(
        &provider.zip,
        Reply::ok(zip(&[(PROVIDER, FAKE), ("extra", b"")])),
    );
    world.refuses_provider(&format!(", not {}", provider.checksum));
}

#[test]
fn a_cut_download_is_tried_again_and_then_given_up() {
    let (world, _, provider) = World::with_fakes(Signer::new());
    let whole = world.server.reply(&provider.zip);
    world.server.serve(
        &provider.zip,
        Reply {
            cut: Some(50),
            ..whole.clone()
        },
    );
    let ran = world
        .refuses_provider("was cut short")
        .says("tried 4 times");
    assert!(!ran.stderr.contains("hunter2"), "a signed URL was shown");

    world.server.serve(&provider.zip, whole.clone());
    world.server.serve_once(
        &provider.zip,
        Reply {
            cut: Some(50),
            ..whole
        },
    );
    world.build().exits(0);
    assert!(world.stores(FAKE));
    assert_eq!(world.server.hits(&provider.zip), 6);
}

#[rstest]
fn an_archive_whose_paths_escape_is_refused(
    #[values("../../../escaped", "/tmp/escaped")] name: &str,
) {
    let (world, ..) = World::with_fakes(Signer::new());
    world.publish_provider(zip(&[(PROVIDER, FAKE), (name, b"")]));
    world.refuses_provider(&format!("`{name}` is not a path inside the archive"));
    assert!(!world.folder.path("escaped").exists());
}

#[test]
fn an_archive_past_a_limit_or_without_the_program_is_refused() {
    let (world, ..) = World::with_fakes(Signer::new());
    let names: Vec<_> = (0..500).map(|number| number.to_string()).collect();
    let files: Vec<_> = names
        .iter()
        .map(|name| (&**name, &b""[..]))
        .chain([(PROVIDER, FAKE)])
        .collect();
    world.publish_provider(zip(&files));
    world.refuses_provider("more than the limit of 500 entries");

    let mut huge = zip(&[(PROVIDER, FAKE)]);
    let directory = huge
        .windows(4)
        .position(|bytes| bytes == b"PK\x01\x02")
        .unwrap();
    huge[directory + 24..][..4].copy_from_slice(&0xf000_0000_u32.to_le_bytes());
    world.publish_provider(huge);
    world.refuses_provider("unpacks to more than the limit of 3.0 GiB");

    world.publish_provider(zip(&[("terraform-provider-randomness", FAKE)]));
    world.refuses_provider("it holds no terraform-provider-random");
}

#[test]
fn what_is_missing_is_named() {
    let (world, _, provider) = World::with_fakes(Signer::new());
    world.server.serve(&provider.zip, Reply::status(404));
    world.refuses_provider(".zip answered 404 Not Found");
    assert_eq!(world.server.hits(&provider.zip), 1);

    world.server.serve(&provider.package, Reply::status(404));
    world.refuses_provider(&format!("it has no build for linux/{ARCH}"));

    world
        .run("build s.yaml --set hashicorp/random=3.5.0")
        .exits(3)
        .says("nearest: 0.1.0 and 3.6.0");
    world
        .folder
        .write("s.yaml", "files:\n  main.tf: provider \"nothing\" {}\n");
    world
        .build()
        .exits(3)
        .says("there is no hashicorp/nothing at registry.terraform.io");
}

#[test]
fn the_platform_chooses_the_build() {
    let (world, ..) = World::with_fakes(Signer::new());
    let other = if ARCH == "amd64" { "arm64" } else { "amd64" };
    world.folder.write(
        "s.yaml",
        format!("platform: {other}\nfiles: {{ main.tf: '' }}\n"),
    );
    world
        .build()
        .exits(3)
        .says("cannot fetch terraform 1.9.8")
        .says(&format!("no build for linux/{other}"));
}

#[test]
fn a_401_names_the_variable_and_is_not_tried_again() {
    let (world, _, provider) = World::with_fakes(Signer::new());
    world.server.serve(&provider.package, Reply::status(401));
    world.refuses_provider("put a token in TF_TOKEN_registry_terraform_io");
    assert_eq!(world.server.hits(&provider.package), 1);
    let ran = Ran::of(
        world
            .command("build s.yaml")
            .env("TF_TOKEN_registry_terraform_io", "hunter2"),
    );
    assert!(
        !ran.exits(3)
            .says("it refused the token")
            .stderr
            .contains("hunter2")
    );
}

#[test]
fn a_429_or_503_is_waited_out_unless_the_wait_is_too_long() {
    let (world, core, provider) = World::with_fakes(Signer::new());
    world.server.serve_once(
        &provider.package,
        Reply::status(429).header("retry-after", "86400"),
    );
    world.refuses_provider("429 Too Many Requests, and asks to wait 86400 seconds");

    let past = Reply::status(429).header("retry-after", "Wed, 01 Jan 2020 00:00:00 GMT");
    world.server.serve_once(&provider.package, past);
    world.server.serve_once(&provider.zip, Reply::status(503));
    world.build().exits(0);
    assert_eq!(
        [&provider.package, &provider.zip, &core.zip].map(|path| world.server.hits(path)),
        [3, 2, 1]
    );
}

#[test]
fn a_token_goes_to_its_registry_and_nowhere_else() {
    let (world, _, provider) = World::with_fakes(Signer::new());
    let other = Server::start();
    world.folder.write(
        "ca.pem",
        format!("{}{}", world.server.authority, other.authority),
    );
    other.serve("/first", Reply::status(302).header("location", "/second"));
    other.serve("/second", world.server.reply(&provider.listing));
    world.server.serve(
        &provider.listing,
        Reply::status(302).header("location", &other.url("/first")),
    );
    Ran::of(
        world
            .command("build s.yaml")
            .env("TF_TOKEN_registry_terraform_io", "token"),
    )
    .exits(0);

    let requests = world.server.requests().into_iter().chain(other.requests());
    let bearing = requests.filter(|own| {
        own.headers
            .get("authorization")
            .is_some_and(|own| own == "Bearer token")
    });
    let paths: Vec<_> = bearing.map(|request| request.path).collect();
    assert_eq!(
        paths,
        [
            "/.well-known/terraform.json",
            &provider.listing,
            &provider.package
        ]
    );
    assert_eq!(other.hits("/second"), 1);
}

#[test]
fn a_redirect_away_from_https_and_an_unknown_authority_are_refused() {
    let (world, _, provider) = World::with_fakes(Signer::new());
    let plain = format!("http://{}/plain", world.server.host);
    world
        .server
        .serve(&provider.zip, Reply::status(302).header("location", &plain));
    world.refuses_provider("names a URL that is not HTTPS");
    world.folder.write("ca.pem", Server::start().authority);
    world.refuses_provider("invalid peer certificate");
}

#[test]
fn the_hosts_proxy_is_used() {
    use std::io::{BufRead, BufReader, Write};
    use std::net::{TcpListener, TcpStream};

    let (world, ..) = World::with_fakes(Signer::new());
    let (proxy, upstream) = (
        TcpListener::bind("127.0.0.1:0").unwrap(),
        world.server.host.clone(),
    );
    let (address, (seen, tunnels)) = (proxy.local_addr().unwrap(), std::sync::mpsc::channel());
    std::thread::spawn(move || {
        for mut client in proxy.incoming().flatten() {
            let head = BufReader::new(&client)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty());
            seen.send(head.collect::<Vec<_>>().remove(0)).unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            let server = TcpStream::connect(&upstream).unwrap();
            for (mut from, mut to) in [
                (client.try_clone().unwrap(), server.try_clone().unwrap()),
                (server, client),
            ] {
                std::thread::spawn(move || std::io::copy(&mut from, &mut to));
            }
        }
    });
    let mut build = world.command("build s.yaml");
    build
        .env_remove("NO_PROXY")
        .env_remove("no_proxy")
        .env("HTTPS_PROXY", format!("http://{address}"));
    Ran::of(&mut build).exits(0);
    let tunnels: Vec<_> = tunnels.try_iter().collect();
    assert_eq!(
        tunnels,
        vec![format!("CONNECT {} HTTP/1.1", world.server.host); world.server.requests().len()]
    );
}
