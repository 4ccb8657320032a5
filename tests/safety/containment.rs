//! A cell reaches nothing of the host, of the harness or of the next cell.

use std::io::ErrorKind;
use std::net::TcpListener;
use std::sync::LazyLock;

use serde_json::json;

use crate::rig::{On, Rig, cells, printed};
use crate::support::Ran;

static PROBE: LazyLock<serde_json::Value> = LazyLock::new(|| crate::compiled("probe"));

/// A scenario that runs `script`, with `./probe` at hand, once for each of `variants`.
fn scenario(script: &str, variants: &serde_json::Value) -> String {
    let files = json!({ "main.tf": "", "probe": *PROBE });
    json!({ "files": files, "variants": variants, "steps": [{ "shell": script }] }).to_string()
}

on_engines!(a_cell_sees_no_file_variable_or_listener_of_the_host);
fn a_cell_sees_no_file_variable_or_listener_of_the_host(on: On) {
    let (rig, listener) = (Rig::new(on, ""), TcpListener::bind("127.0.0.1:0").unwrap());
    let (file, port) = (
        rig.folder.write("private", "of the host"),
        listener.local_addr().unwrap().port(),
    );
    let script = format!(
        "for path in '{}' '{}' /var/run/secrets; do test -e \"$path\" && echo sees $path; done
         {{ env; cat /proc/*/environ; }} 2>/dev/null | grep -a -e HOST_ONLY -e KUBERNETES
         echo hello | nc -w 1 127.0.0.1 {port} 2>/dev/null && echo connected
         tail -n +2 /proc/net/route
         cat /proc/keys 2>/dev/null
         ls /proc/self/fd | xargs
         echo $(id -u) $(id -g) $(hostname) $(grep -e CapPrm -e CapEff -e CapAmb -e NoNewPrivs /proc/self/status | cut -f2)",
        file.display(),
        rig.store().display(),
    );
    rig.folder.write("s.yaml", scenario(&script, &json!({})));
    let ran = Ran::of(
        rig.command("run s.yaml --format json")
            .env("HOST_ONLY", "1"),
    )
    .exits(0);
    let none = "0".repeat(16);
    // The fourth descriptor is the listing's own.
    assert_eq!(
        printed(&cells(&ran)[0]),
        format!("0 1 2 3\n65534 65534 tfrepro {none} {none} {none} 1")
    );
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

on_engines!(a_cell_cannot_change_the_harness_or_disturb_the_agent:
    docker Docker, embedded Embedded, rootless Rootless, kubernetes Kubernetes, podman Podman);
fn a_cell_cannot_change_the_harness_or_disturb_the_agent(on: On) {
    let script = "exec 2>/dev/null
        core=$(readlink -f $(which terraform))
        for file in $core /tfrepro/cell/terraformrc /etc/passwd /dev/null; do
          chmod $(stat -c %a $file) $file && echo owns $file
        done
        for file in $core ${core%/*}/new /tfrepro/cell/new /new /etc/new /dev/new /dev/termination-log /proc/1/fd/1; do
          (: >>$file) && echo writes $file
        done
        (: >>/proc/sys/kernel/hostname) && echo sets its name
        for file in /proc/1/environ /proc/1/mem; do (: <$file) && echo reads $file; done
        for folder in /proc/1/fd /proc/1/cwd/ /proc/1/root/; do ls $folder; done
        ls ${core%/*} | grep -v -e ${core##*/} | tail -n +2
        kill -9 -1
        ./probe";
    let rig = Rig::new(on, &scenario(script, &json!({})));
    let refused = [
        "signal",
        "trace",
        "renice",
        "limit",
        "renice",
        "limit",
        "keyring",
        "user namespace",
        "32-bit call",
    ];
    let refused = refused.map(|call| format!("\n{call} refused")).concat();
    assert_eq!(
        printed(&rig.cells("")[0]),
        format!("own limit allowed{refused}")
    );
}

on_engines!(a_sandbox_hides_the_agent_and_other_blobs: embedded Embedded, rootless Rootless);
fn a_sandbox_hides_the_agent_and_other_blobs(on: On) {
    let rig = Rig::new(on, "");
    let other = tfrepro::store::Store::open(&rig.store())
        .unwrap()
        .put(b"another cell's")
        .unwrap();
    let script = format!(
        "for path in /proc/1 /proc/2 /tfrepro/store/{} /proc/$$; do test -e $path && echo sees || echo lacks; done",
        other.digest
    );
    rig.folder.write("s.yaml", scenario(&script, &json!({})));
    assert_eq!(printed(&rig.cells("")[0]), "lacks\nlacks\nlacks\nsees");
}

on_engines!(a_cell_leaves_nothing_for_the_next:
    docker Docker, embedded Embedded, rootless Rootless, kubernetes Kubernetes, podman Podman);
fn a_cell_leaves_nothing_for_the_next(on: On) {
    let script = "count() {
          echo files $(find /work /tmp /var/tmp /run /dev/shm /dev/mqueue -name 'left*' 2>/dev/null | wc -l)
          echo processes $(cat /proc/[0-9]*/comm 2>/dev/null | grep -c sleep)
          echo objects $(cat /proc/sysvipc/* | grep -vc key)
        }
        count | xargs
        for folder in . $HOME /work /tmp /var/tmp /run /run/lock /dev/shm; do
          mkdir $folder/left $folder/left/deep && chmod 0 $folder/left/deep $folder/left
        done 2>/dev/null
        setsid sleep 600 &
        ./probe litter || exit 1
        until count | grep -q 'processes 1'; do :; done
        count | grep -c ' 0$' || true";
    let rig = Rig::new(on, &scenario(script, &json!({ "a": {}, "b": {}, "c": {} })));
    // With one job, each cell gets the worker of the one before.
    let cells = rig.cells("--jobs 1");
    assert_eq!(
        cells.iter().map(printed).collect::<Vec<_>>(),
        ["files 0 processes 0 objects 0\n0"; 3]
    );
    rig.assert_no_workers();
}

on_engines!(a_link_leads_the_harness_nowhere_that_a_step_cannot_go: docker Docker, embedded Embedded, rootless Rootless);
fn a_link_leads_the_harness_nowhere_that_a_step_cannot_go(on: On) {
    // The agent's own folder is the stage, which only it can write to.
    let steps = json!([
        { "shell": "ls -ld main.tf | cut -c 1-10; stat -c %u:%g main.tf; ln -s /proc/self/cwd here" },
        { "shell": "ls /tfrepro/cell/planted", "files": { "here/planted": "x" } },
    ]);
    let rig = Rig::new(
        on,
        &json!({ "files": { "main.tf": "" }, "steps": steps }).to_string(),
    );
    rig.run("run s.yaml")
        .exits(3)
        .says("cannot write here/planted");
    rig.folder.write(
        "s.yaml",
        json!({ "files": { "main.tf": "" }, "steps": [steps[0]] }).to_string(),
    );
    assert_eq!(printed(&rig.cells("")[0]), "-rw-r--r--\n65534:65534");
}
