//! The embedded engine pulls from a registry. This one is a stand-in on loopback, with a password.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tfrepro::axis::Platform;
use tfrepro::store::Digest;

use crate::rig::{On, Rig, cells, printed};
use crate::support::Ran;

/// `user:secret`.
const LOGIN: &str = "dXNlcjpzZWNyZXQ=";

/// Serves the repository `base`: contents by tag or digest.
#[derive(Clone, Default)]
struct Registry(Arc<Mutex<HashMap<String, Vec<u8>>>>);

impl Registry {
    fn serve(&self) -> String {
        let (listener, registry) = (TcpListener::bind("127.0.0.1:0").unwrap(), self.clone());
        let host = listener.local_addr().unwrap().to_string();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let head = BufReader::new(&stream)
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|line| !line.is_empty());
                let head: Vec<_> = head.collect();
                let name = head[0]
                    .split(' ')
                    .nth(1)
                    .unwrap()
                    .rsplit('/')
                    .next()
                    .unwrap();
                let (status, body) = match registry.0.lock().unwrap().get(name) {
                    _ if !head.iter().any(|line| line.ends_with(LOGIN)) => {
                        ("401 Unauthorized", Vec::new())
                    }
                    Some(body) => ("200 OK", body.clone()),
                    None => ("404 Not Found", Vec::new()),
                };
                let headers = format!(
                    "www-authenticate: Basic realm=\"r\"\r\ncontent-length: {}",
                    body.len()
                );
                write!(
                    stream,
                    "HTTP/1.1 {status}\r\nconnection: close\r\n{headers}\r\n\r\n"
                )
                .ok();
                stream.write_all(&body).ok();
            }
        });
        host
    }

    fn add(&self, kind: &str, content: impl Into<Vec<u8>>) -> Value {
        let content = content.into();
        let digest = format!("sha256:{}", Digest::of(&content));
        let descriptor = json!({ "mediaType": format!("application/vnd.oci.image.{kind}"), "digest": digest, "size": content.len() });
        self.0.lock().unwrap().insert(digest, content);
        descriptor
    }

    /// Points the tag `1` at an image that sets `EDITION`, and returns its digest.
    fn publish(&self, layers: &[Value], edition: &str) -> String {
        let config = json!({
            "architecture": Platform::HOST.arch(),
            "os": "linux",
            "config": { "Env": [format!("EDITION={edition}")] },
            "rootfs": { "type": "layers", "diff_ids": [] },
        });
        let manifest = json!({ "schemaVersion": 2, "config": self.add("config.v1+json", config.to_string()), "layers": layers });
        let entries = [
            ("riscv64", "{}".to_owned()),
            (Platform::HOST.arch(), manifest.to_string()),
        ]
        .map(|(arch, manifest)| {
            let mut entry = self.add("manifest.v1+json", manifest);
            entry["platform"] = json!({ "os": "linux", "architecture": arch });
            entry
        });
        let index = json!({ "schemaVersion": 2, "manifests": entries }).to_string();
        self.0
            .lock()
            .unwrap()
            .insert("1".to_owned(), index.clone().into_bytes());
        self.add("index.v1+json", index)["digest"]
            .as_str()
            .unwrap()
            .to_owned()
    }
}

/// The rig's own image as a layer, then a gzipped one that deletes a file and aims another outside.
fn layers(rig: &Rig, registry: &Registry) -> [Value; 2] {
    rig.cells("");
    let roots = std::fs::read_dir(rig.store().join("roots"))
        .unwrap()
        .map(|root| root.unwrap().path().join("files"));
    let mut lower = tar::Builder::new(Vec::new());
    lower.follow_symlinks(false);
    lower
        .append_dir_all(
            ".",
            roots
                .into_iter()
                .find(|files| files.join("bin").exists())
                .unwrap(),
        )
        .unwrap();

    let mut upper = tar::Builder::new(flate2::write::GzEncoder::new(
        Vec::new(),
        flate2::Compression::fast(),
    ));
    let mut link = tfrepro::image::tar_header(0, 0o777);
    link.set_entry_type(tar::EntryType::Symlink);
    upper
        .append_link(&mut link, "away", rig.folder.0.path())
        .unwrap();
    for name in ["etc/.wh.group", "away/planted"] {
        upper
            .append_data(
                &mut tfrepro::image::tar_header(0, 0o644),
                name,
                std::io::empty(),
            )
            .unwrap();
    }
    let upper = upper.into_inner().unwrap().finish().unwrap();
    [
        registry.add("layer.v1.tar", lower.into_inner().unwrap()),
        registry.add("layer.v1.tar+gzip", upper),
    ]
}

#[test]
fn a_base_is_pulled_with_credentials_checked_pinned_and_kept() {
    let scenario =
        "files: { main.tf: '' }\nsteps: [shell: 'echo $EDITION $(ls /etc/passwd /etc/group)']";
    let (rig, registry) = (Rig::new(On::Rootless, scenario), Registry::default());
    let (layers, host) = (layers(&rig, &registry), registry.serve());
    let first = registry.publish(&layers, "first");
    rig.folder
        .write("own/Dockerfile", format!("FROM {host}/base:1\n"));
    let project =
        "matrix: { image: own, terraform: 1.9.8 }\nimages: { own: { dockerfile: own/Dockerfile } }";
    rig.folder.write("matrix.yaml", project);
    let run = |flags: &str| {
        let mut command = rig.command(&format!("run s.yaml --format json {flags}"));
        Ran::of(
            command
                .env("DOCKER_CONFIG", rig.folder.path("docker"))
                .env("NO_PROXY", "127.0.0.1"),
        )
    };
    let shows = |flags: &str| printed(&cells(&run(flags).exits(0))[0]).to_owned();

    run("--offline").exits(3).says("--offline forbids");
    run("").exits(3).says(&format!("cannot pull {host}/base:1"));
    rig.folder.write(
        "docker/config.json",
        json!({ "auths": { &host: { "auth": LOGIN } } }).to_string(),
    );
    let top = layers[1]["digest"].as_str().unwrap().to_owned();
    let genuine = registry
        .0
        .lock()
        .unwrap()
        .insert(top.clone(), vec![0; 1024])
        .unwrap();
    run("").exits(3).says(&top);
    registry.0.lock().unwrap().insert(top, genuine);

    assert_eq!(shows(""), "first /etc/passwd");
    assert!(rig.folder.read("matrix.lock").contains(&first));
    assert!(!rig.folder.path("planted").exists());

    let second = registry.publish(&layers, "second");
    rig.assert_no_workers();
    std::fs::remove_dir_all(rig.store().join("roots")).unwrap();
    assert_eq!(
        [shows("--locked"), shows("--refresh")],
        ["first /etc/passwd", "second /etc/passwd"]
    );
    assert!(rig.folder.read("matrix.lock").contains(&second));

    registry.0.lock().unwrap().clear();
    assert_eq!(shows("--offline"), "second /etc/passwd");
}
