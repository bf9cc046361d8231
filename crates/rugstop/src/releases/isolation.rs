//! Keeps a stranger's server from the user's variables, files and network, as far as the system can.

use std::path::{Path, PathBuf};

use anyhow::Result;
use rugstop_contract::Invocation;

use super::{Installed, Running};
use crate::terminal;
use crate::written;

const SYSTEM: [&str; 10] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix/store",
    "/etc/alternatives",
    "/etc/ld.so.cache",
    "/etc/localtime",
];
const NETWORK: [&str; 5] =
    ["/etc/hosts", "/etc/nsswitch.conf", "/etc/pki/tls/certs", "/etc/resolv.conf", "/etc/ssl/certs"];
const BUBBLEWRAP: &str =
    "bwrap --unshare-all --die-with-parent --new-session --cap-drop ALL --proc /proc --dev /dev --tmpfs /tmp";
const UNSHARE: &str = "unshare --map-root-user --net";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Isolation {
    /// From the user's files and the network.
    Full,
    Network,
    None,
}

impl Isolation {
    /// The best that works here. It says what is lacking.
    pub(crate) fn find() -> Self {
        let works = |own: &Self| {
            let words = [own.words(false, &[], None), vec!["true".to_owned()]].concat();
            rugstop_wire::output_of(&written::invocation_of(&words)).is_some()
        };
        let found = [Self::Full, Self::Network].into_iter().find(works).unwrap_or(Self::None);
        if found != Self::Full {
            let reach = if found == Self::Network { "your files" } else { "your files and the network" };
            terminal::warn(&format!(
                "releases are not isolated from {reach} here; use a container, or on Linux install bubblewrap"
            ));
        }
        found
    }

    fn words(self, allows_network: bool, readable: &[PathBuf], own: Option<&Path>) -> Vec<String> {
        let words = |line: &str| Vec::from_iter(line.split(' ').map(str::to_owned));
        match self {
            Self::Full => {
                let bind =
                    |how: &str, path: &Path| [how.to_owned(), path.display().to_string(), path.display().to_string()];
                let system = SYSTEM.iter().chain(NETWORK.iter().filter(|_| allows_network)).map(Path::new);
                let readable =
                    system.chain(readable.iter().map(PathBuf::as_path)).flat_map(|path| bind("--ro-bind-try", path));
                let network = allows_network.then(|| "--share-net".to_owned());
                words(BUBBLEWRAP)
                    .into_iter()
                    .chain(network)
                    .chain(readable)
                    .chain(own.into_iter().flat_map(|own| bind("--bind", own)))
                    .collect()
            }
            Self::Network if !allows_network => words(UNSHARE),
            _ => Vec::new(),
        }
    }

    pub(super) fn invocation(
        self,
        installed: &Installed,
        arguments: &[String],
        running: &Running,
        folder: &Path,
    ) -> Result<Invocation> {
        let (home, programs) = (folder.join("home"), installed.runtime.parent().unwrap_or(folder));
        std::fs::create_dir(&home)?;
        // A virtual environment reaches its Python through links.
        let follow = |link: &PathBuf| Some(link.with_file_name("").join(link.read_link().ok()?));
        let links = std::iter::successors(Some(folder.join("venv/bin/python")), follow).take(16);
        let is_hidden =
            |path: &PathBuf| !path.starts_with(folder) && SYSTEM.iter().all(|system| !path.starts_with(system));
        // A runtime can lie in a folder such as ~/.local, so no more of that is shown than it needs.
        let needed =
            |runtime: PathBuf| runtime.ancestors().nth(2).map(|prefix| prefix.join("lib")).into_iter().chain([runtime]);
        let readable = Vec::from_iter(links.chain([installed.runtime.clone()]).filter(is_hidden).flat_map(needed));
        let mut words = self.words(running.allow_network, &readable, Some(folder));
        words.extend([installed.program.display().to_string()].into_iter().chain(arguments.iter().cloned()));

        let system = std::env::var_os("PATH").unwrap_or_default();
        let path = std::env::join_paths([programs.to_owned()].into_iter().chain(std::env::split_paths(&system)))?;
        let unset = std::env::vars_os().map(|(name, _)| (name.to_string_lossy().into_owned(), None));
        let mut env: std::collections::BTreeMap<_, _> =
            unset.filter(|(name, _)| !name.eq_ignore_ascii_case("SystemRoot")).collect();
        env.extend(
            ["HOME", "USERPROFILE", "TMPDIR", "TEMP"].map(|name| (name.to_owned(), Some(home.display().to_string()))),
        );
        env.insert("PATH".to_owned(), Some(path.to_string_lossy().into_owned()));
        env.extend(running.env.iter().map(|(name, value)| (name.clone(), Some(value.clone()))));
        Ok(Invocation { env, cwd: Some(home), ..written::invocation_of(&words) })
    }
}
