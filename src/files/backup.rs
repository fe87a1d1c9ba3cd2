//! Saves what a change deletes.

use std::fs::{DirBuilder, OpenOptions};
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::objects::Timestamp;

/// Writes a file that only its owner can read, and returns once it is on disk.
pub fn save(manifests: &[Value]) -> Result<PathBuf> {
    let folder = dirs::state_dir()
        .or_else(dirs::data_local_dir)
        .context("there is no home folder to save a backup in")?;
    let folder = folder.join("kubectl-warmpool").join("backups");
    // The nanoseconds tell apart the plans of one process.
    let name = format!("{}-{}.json", Timestamp::now().strftime("%Y%m%dT%H%M%S%.9fZ"), std::process::id());
    let path = folder.join(name);

    let (mut builder, mut options) = (DirBuilder::new(), OpenOptions::new());
    #[cfg(unix)]
    {
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    }
    let mut write = || {
        builder.recursive(true).create(&folder)?;
        let mut file = options.write(true).create_new(true).open(&path)?;
        file.write_all(
            format!("{:#}\n", json!({"apiVersion": "v1", "kind": "List", "items": manifests})).as_bytes(),
        )?;
        file.sync_all()
    };
    write()
        .with_context(|| format!("cannot save a backup in {}, so nothing was changed", folder.display()))?;
    Ok(path)
}
