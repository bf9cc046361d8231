//! The refusals that the sandbox does not hear of, since the server only asked for a path's status.

use std::path::{Path, PathBuf};

use rugstop_guard::Mention;
use rugstop_sandbox::{Report, Spec, is_env_file};
use rugstop_store::Project;
use rugstop_store::files::real;
use rugstop_wire::Url;

/// A server has its own of these, or may read them in part.
const OF_THE_SYSTEM: [&str; 9] = ["/bin", "/sbin", "/lib", "/usr", "/etc", "/dev", "/proc", "/sys", "/run"];

/// What a sandbox would have reported. `None` also for a path that does not exist, or that nobody should grant.
pub(super) fn report_on(spec: &Spec, mention: Mention, project: &Project) -> Option<Report> {
    let (home, of_uri) = (&project.folders.home, |uri| Url::parse(uri).ok()?.to_file_path().ok());
    let (path, is_write) = match mention {
        // It is to be used as the project is.
        Mention::Root(uri) => (real(&of_uri(uri)?), covers(&spec.write, project.root())),
        Mention::Argument(named) => {
            let path = named.strip_prefix("~/").map_or_else(|| named.into(), |rest| home.join(rest));
            let path = real(&if path.has_root() { path } else { of_uri(named)? });
            // An argument such as `/` or `/media` is more likely a part of a URL.
            let is_broad = path.iter().count() <= 2 || real(home).starts_with(&path) || path == Path::new("/var/tmp");
            (Some(path).filter(|_| !is_broad)?, false)
        }
        Mention::Unusual(end) => {
            let named = spec.secret_files.iter().filter(|path| path.ends_with(end));
            let path = named.min_by_key(|path| path.as_os_str().len())?.clone();
            return Some(Report::PathRefused { path, is_write: false, is_protected: true });
        }
    };
    let has_hidden_name = path.ancestors().any(|above| spec.hidden_names.iter().any(|name| above.ends_with(name)));
    let is_plain = !has_hidden_name && !is_env_file(&path) && !OF_THE_SYSTEM.iter().any(|own| path.starts_with(own));
    let is_outside = || [&spec.read, &spec.write, &spec.hidden].iter().all(|places| !covers(places, &path));
    (is_plain && path.exists() && is_outside()).then_some(Report::PathRefused { path, is_write, is_protected: false })
}

fn covers(places: &[PathBuf], path: &Path) -> bool {
    places.iter().any(|place| path.starts_with(real(place)))
}
