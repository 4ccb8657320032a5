//! Explains why this machine cannot make a sandbox.

/// The cause and the remedy, from this machine's kernel settings.
pub fn for_this_machine() -> String {
    let sysctl = |name: &str| {
        let path = format!("/proc/sys/{}", name.replace('.', "/"));
        std::fs::read_to_string(path).ok()?.trim().parse().ok()
    };
    format!(
        "the embedded engine cannot make a sandbox: {}. Or use --engine docker",
        explain(sysctl, rustix::process::geteuid().is_root())
    )
}

/// `sysctl` gives the value of a kernel setting, if the kernel has it.
fn explain(sysctl: impl Fn(&str) -> Option<u64>, is_root: bool) -> &'static str {
    if sysctl("user.max_user_namespaces") == Some(0) {
        "user namespaces are turned off; run `sudo sysctl user.max_user_namespaces=15000`"
    } else if !is_root && sysctl("kernel.unprivileged_userns_clone") == Some(0) {
        "only root may make user namespaces; run `sudo sysctl kernel.unprivileged_userns_clone=1`"
    } else if !is_root && sysctl("kernel.apparmor_restrict_unprivileged_userns") == Some(1) {
        "AppArmor restricts user namespaces, as it does on Ubuntu 23.10 and later; give tfrepro an \
         AppArmor profile with `userns,`, or run \
         `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`"
    } else {
        "it needs user namespaces and a new /proc, which a container's default seccomp and AppArmor \
         profiles forbid; in a container, run it privileged"
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("user.max_user_namespaces", 0, true, "max_user_namespaces=15000")]
    #[case("kernel.unprivileged_userns_clone", 0, false, "userns_clone=1")]
    #[case(
        "kernel.apparmor_restrict_unprivileged_userns",
        1,
        false,
        "AppArmor restricts"
    )]
    #[case(
        "kernel.apparmor_restrict_unprivileged_userns",
        1,
        true,
        "in a container"
    )]
    #[case(
        "kernel.apparmor_restrict_unprivileged_userns",
        0,
        false,
        "in a container"
    )]
    fn the_setting_at_fault_is_named(
        #[case] setting: &str,
        #[case] value: u64,
        #[case] is_root: bool,
        #[case] want: &str,
    ) {
        let message = explain(|name| (name == setting).then_some(value), is_root);
        assert!(message.contains(want), "{message}");
    }
}
