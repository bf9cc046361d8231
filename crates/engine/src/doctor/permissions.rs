//! Files that the wrong people can read or write.

use std::path::Path;

use super::Doctor;
use crate::targets::ServerGroup;

impl Doctor<'_> {
    pub(super) fn check_permissions(&mut self, group: &ServerGroup) {
        let project = &group.project;
        let state = self.workspace.show(&project.folders.state);
        let private = ["", "events", "keys", "reviews", "backups"].map(|name| project.folders.state.join(name));
        if allows(&private[0], 0o022)
            || (allows(&private[0], 0o055) && private[1..].iter().any(|folder| allows(folder, 0o077)))
        {
            self.problem(format!("Other users can get into {state}."), format!("Run `chmod 700 {state}`."));
        }
        let configs = group.examined.iter().map(|config| config.path.clone());
        let files = configs.chain(project.settings_paths()).chain([project.lock_path.clone()]);
        for path in files.filter(|path| allows(path, 0o002)) {
            let path = self.workspace.show(&path);
            self.problem(format!("Any user can change {path}."), format!("Run `chmod o-w {path}`."));
        }
    }
}

/// Whether the file has any of these permission bits. Windows keeps a user's folders private by itself.
fn allows(path: &Path, bits: u32) -> bool {
    #[cfg(unix)]
    return path.metadata().is_ok_and(|file| std::os::unix::fs::MetadataExt::mode(&file) & bits != 0);
    #[cfg(not(unix))]
    {
        _ = (path, bits);
        false
    }
}
