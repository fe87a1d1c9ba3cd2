//! Finds the programs that the tests run, installing them on first use.

use std::env;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

const KUBERNETES: &str = "1.34.3";
const ETCD: &str = "3.4.16";

/// One of the control plane's, or kubectl.
pub fn path(program: &str) -> PathBuf {
    let version = env::var("WARMPOOL_TEST_KUBERNETES").unwrap_or(KUBERNETES.into());
    find(program, &[("kubernetes-server", &version), ("kubernetes-client", &version), ("etcd", ETCD)])
}

/// `packages` are conda-forge's, with their versions.
pub fn find(program: &str, packages: &[(&str, &str)]) -> PathBuf {
    let path =
        env::var_os("WARMPOOL_TEST_BIN").map_or_else(|| install(packages), PathBuf::from).join(program);
    assert!(path.is_file(), "{} is missing", path.display());
    path
}

fn install(packages: &[(&str, &str)]) -> PathBuf {
    let cache = dirs::cache_dir().expect("a cache folder").join("kubectl-warmpool");
    let prefix =
        cache.join(Vec::from_iter(packages.iter().flat_map(|(name, version)| [*name, version])).join("-"));
    let done = prefix.join("installed");
    if done.exists() {
        return prefix.join("bin");
    }
    fs::create_dir_all(&cache).unwrap();
    let lock = File::create(cache.join("install.lock")).unwrap();
    lock.lock().unwrap();
    if !done.exists() {
        let installer = ["micromamba", "mamba", "conda"].iter().find_map(|name| which::which(name).ok()).expect(
            "the tests need a control plane: install micromamba, mamba or conda, or point WARMPOOL_TEST_BIN at a \
             folder with etcd, kube-apiserver, kube-scheduler, kube-controller-manager, kubectl and prometheus",
        );
        drop(fs::remove_dir_all(&prefix));
        let output = Command::new(installer)
            .args("create --yes --quiet --override-channels --channel conda-forge --prefix".split(' '))
            .arg(&prefix)
            .args(packages.iter().map(|(name, version)| format!("{name}={version}")))
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "cannot install {packages:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        File::create(done).unwrap();
    }
    prefix.join("bin")
}
