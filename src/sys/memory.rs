//! How much memory this process has, and how much it may have.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

/// Reads the process's resident set size. The file stays open, so that this works with no descriptor left.
pub struct Rss(Option<File>);

impl Rss {
    pub fn open() -> Self {
        Self(File::open("/proc/self/statm").ok())
    }

    /// 0 if `/proc` is not there.
    pub fn bytes(&self) -> u64 {
        let mut line = [0; 128];
        let length = self.0.as_ref().and_then(|file| file.read_at(&mut line, 0).ok()).unwrap_or(0);
        let pages = str::from_utf8(&line[..length]).ok().and_then(|line| line.split(' ').nth(1)?.parse::<u64>().ok());
        pages.unwrap_or(0) * rustix::param::page_size() as u64
    }
}

/// The default of `max_memory`: a quarter of the RAM or of the cgroup's limit, and at least 32 MiB.
pub fn default_limit() -> u64 {
    let info = rustix::system::sysinfo();
    #[allow(clippy::useless_conversion, reason = "`totalram` has 32 bits on a 32-bit system")]
    let ram = u64::from(info.totalram) * u64::from(info.mem_unit);
    let cgroups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    (cgroup_limit(&cgroups, Path::new("/sys/fs/cgroup")).map_or(ram, |limit| limit.min(ram)) / 4).max(32 << 20)
}

/// The lowest limit of our cgroup and those above it. `cgroups` is the text of `/proc/self/cgroup`.
fn cgroup_limit(cgroups: &str, mount: &Path) -> Option<u64> {
    let limits_of = |line: &str| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let (root, file) = match controllers {
            "" => (mount.to_owned(), "memory.max"),
            "memory" => (mount.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        let read = |group: &Path| fs::read_to_string(root.join(group).join(file)).ok()?.trim().parse::<u64>().ok();
        Path::new(path.trim_start_matches('/')).ancestors().filter_map(read).min()
    };
    cgroups.lines().filter_map(limits_of).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_on_the_way_to_the_root_counts() {
        let mount = tempfile::tempdir().unwrap();
        let files = [
            ("system.slice/memory.max", "500\n"),
            ("system.slice/doorstep.service/memory.max", "max\n"),
            ("memory/memory.limit_in_bytes", "700\n"),
        ];
        for (name, limit) in files {
            fs::create_dir_all(mount.path().join(name).parent().unwrap()).unwrap();
            fs::write(mount.path().join(name), limit).unwrap();
        }
        assert_eq!(cgroup_limit("0::/system.slice/doorstep.service\n", mount.path()), Some(500));
        assert_eq!(cgroup_limit("5:cpu:/system.slice\n4:memory:/docker/1\n", mount.path()), Some(700));
        assert_eq!(cgroup_limit("0::/user.slice\n", mount.path()), None);
    }
}
