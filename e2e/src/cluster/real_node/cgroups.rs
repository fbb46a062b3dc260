//! A cgroup of the node's own in every hierarchy, so that nodes neither collide nor leave traces.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

const ROOT: &str = "/sys/fs/cgroup";

fn is_unified() -> bool {
    Path::new(ROOT).join("cgroup.controllers").exists()
}

/// Under cgroup v1 these nest in the caller's cgroups and so keep to its limits.
/// Under v2 a cgroup with processes cannot pass controllers on, so the node's lies at the root.
pub(super) fn choose(name: &str) -> io::Result<Vec<PathBuf>> {
    if is_unified() {
        return Ok(vec![Path::new(ROOT).join(name)]);
    }
    let own = fs::read_to_string("/proc/self/cgroup")?;
    let below_own = |line: &str| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let hierarchy =
            if controllers.is_empty() { "unified" } else { controllers.trim_start_matches("name=") };
        let own = Path::new(ROOT).join(hierarchy).join(path.trim_start_matches('/'));
        own.is_dir().then(|| own.join(name))
    };
    Ok(own.lines().filter_map(below_own).collect())
}

pub(super) fn create(cgroup: &Path) -> io::Result<()> {
    fs::create_dir(cgroup)?;
    // A new v1 cpuset is empty, and takes no process until it is filled.
    for file in ["cpuset.cpus", "cpuset.mems"] {
        if !is_unified()
            && let Ok(inherited) = fs::read(cgroup.with_file_name(file))
        {
            fs::write(cgroup.join(file), inherited)?;
        }
    }
    Ok(())
}

/// Returns the cgroup for the node's programs. Under v2 only a leaf may hold processes, so existing ones move to a
/// leaf.
pub(super) fn make_home(cgroup: &Path) -> io::Result<PathBuf> {
    if !is_unified() {
        return Ok(cgroup.to_owned());
    }
    let leaf = cgroup.join("init");
    fs::create_dir(&leaf)?;
    for pid in fs::read_to_string(cgroup.join("cgroup.procs"))?.lines() {
        fs::write(leaf.join("cgroup.procs"), pid)?;
    }
    for controller in fs::read_to_string(cgroup.join("cgroup.controllers"))?.split_whitespace() {
        fs::write(cgroup.join("cgroup.subtree_control"), format!("+{controller}"))?;
    }
    Ok(leaf)
}

/// Removes a cgroup and those below it. This fails while a process is still inside one of them.
pub(super) fn remove(cgroup: &Path) -> io::Result<()> {
    let Ok(entries) = fs::read_dir(cgroup) else { return Ok(()) };
    for child in entries.flatten().map(|entry| entry.path()).filter(|path| path.is_dir()) {
        remove(&child)?;
    }
    fs::remove_dir(cgroup)
}
