//! SSH keys and signatures, made without OpenSSH.

use serde_json::{Value, json};
use ssh_key::private::Ed25519Keypair;
use ssh_key::{HashAlg, LineEnding, PrivateKey};

use super::{Sandbox, with};

/// The same name gives the same key, so that frozen signatures hold.
fn key_of(name: &str) -> PrivateKey {
    let seed = format!("{name:32}").into_bytes().try_into().unwrap();
    PrivateKey::new(Ed25519Keypair::from_seed(&seed).into(), name).unwrap()
}

impl Sandbox {
    /// Writes `../NAME` and `../NAME.pub`, and returns the public key.
    pub(crate) fn key(&self, name: &str) -> String {
        let (key, public) = (key_of(name), key_of(name).public_key().to_openssh().unwrap());
        self.write(&format!("../{name}"), key.to_openssh(LineEnding::LF).unwrap());
        self.write(&format!("../{name}.pub"), format!("{public}\n"));
        public
    }

    /// As `ssh-keygen -Y sign -f KEY -n NAMESPACE FILE` does.
    pub(crate) fn sign_file(&self, key: &str, namespace: &str, file: &str) {
        let signature = key_of(key).sign(namespace, HashAlg::Sha512, self.read(file).as_bytes()).unwrap();
        self.write(&format!("{file}.sig"), signature.to_pem(LineEnding::LF).unwrap());
    }

    /// The lock is signed by `ann`, whom the user's settings trust.
    pub(crate) fn sealed(self) -> Self {
        self.key("ann");
        self.write("../home/.config/rugstop/rugstop.toml", "[signing]\ntrust = \"~/../ann.pub\"\n");
        self.run("sign --key ../ann").exits(0);
        self
    }

    /// As the publisher of `s`, signs `capture`.
    pub(crate) fn publish(&self, capture: &Value, flags: &str) {
        self.key("author");
        let greeting = json!({ "initialize": { "serverInfo": { "name": "puppet" } } });
        self.write("../release.json", with(greeting, capture.clone()).to_string());
        self.run(&format!("manifest sign --key ../author --capture ../release.json -o s.json {flags}")).exits(0);
    }

    /// The project holds `s` to its publisher's manifest, with these further settings.
    pub(crate) fn follow_publisher(&self, more: &str) {
        self.write(
            "rugstop.toml",
            format!("[servers.s]\npublisher = \"../author.pub\"\nmanifest = \"s.json\"\n{more}"),
        );
    }
}
