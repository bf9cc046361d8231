//! What the docs say of the repository.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn read(file: &str) -> String {
    std::fs::read_to_string(root().join(file)).unwrap()
}

#[test]
fn each_test_in_the_threat_table_exists() {
    let page = read("SECURITY.md");
    let rows =
        page.lines().skip_while(|line| !line.starts_with("| Attack")).skip(2).take_while(|line| !line.is_empty());
    let checked = rows.inspect(|row| {
        let [_, name, _, file, ..] = row.rsplit('`').collect::<Vec<_>>()[..] else { panic!("no test in {row}") };
        let folder = if file.starts_with("real/") { "tests" } else { "crates/rugstop/tests" };
        assert!(read(&format!("{folder}/{file}")).contains(&format!(" {name}")), "{row}");
    });
    assert_ne!(checked.count(), 0);
}

#[test]
fn each_dependency_has_its_reason() {
    let page = read("docs/development.md");
    let rows = page.lines().skip_while(|line| !line.starts_with("| Crate")).filter_map(|row| row.split('|').nth(1));
    let explained: BTreeSet<_> = rows.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
    let manifest = read("Cargo.toml");
    let section = manifest.split("[workspace.dependencies]").nth(1).unwrap().split("\n[").next().unwrap();
    let names = section.lines().filter_map(|line| Some(line.split_once(" = ")?.0));
    assert_eq!(explained, names.filter(|name| !name.starts_with("rugstop-")).collect());
}

#[test]
fn each_link_leads_somewhere() {
    let pages =
        root().join("docs").read_dir().unwrap().map(|entry| format!("docs/{}", entry.unwrap().file_name().display()));
    for page in pages.filter(|page| page.ends_with(".md")).chain(["README.md", "SECURITY.md"].map(str::to_owned)) {
        for link in read(&page).split("](").skip(1).filter_map(|rest| rest.split(')').next()) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { root().join(&page) } else { root().join(&page).with_file_name(file) };
            let text = std::fs::read_to_string(&target).unwrap_or_default().to_lowercase();
            let is_heading = |line: &str| {
                let words = line.replace(|letter: char| !letter.is_alphanumeric() && !" -".contains(letter), "");
                line.starts_with('#') && words.trim().replace(' ', "-") == anchor
            };
            let is_there = target.exists() && (anchor.is_empty() || text.lines().any(is_heading));
            assert!(is_there || link.starts_with("https://"), "{page}: {link}");
        }
    }
}
